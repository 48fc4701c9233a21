from worldatlas_eval.cli import main

main()
