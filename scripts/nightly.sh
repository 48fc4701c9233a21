#!/usr/bin/env bash
# Refreshes the scores, leaderboard, audit and report.
#
#   nightly.sh RESULTS OUT [options of `wa-eval score`]
#
# It prints nothing when all is well, so cron sends mail only on trouble. The log is OUT/nightly.log.
# Exit 0: refreshed. Exit 1: refreshed, but some input is broken or a step after the leaderboard failed.
# Exit 2: not refreshed; the last good leaderboard is still in place.
set -u

if [ $# -lt 2 ]; then
  echo "usage: $0 RESULTS OUT [options of wa-eval score]" >&2
  exit 2
fi
results=$1 out=$2
shift 2

# cron's PATH seldom has the command.
beside="$(dirname "$(realpath "$0")")/../.venv/bin/wa-eval"
wa_eval=${WA_EVAL:-$(command -v wa-eval || echo "$beside")}
log=$(mktemp) || exit 2

finish() {
  [ "$1" -eq 0 ] || cat "$log" >&2
  [ ! -d "$out" ] || cat "$log" >"$out/nightly.log"
  rm -f -- "$log"
  exit "$1"
}
trap 'finish 2' INT TERM

step() {
  echo "== wa-eval $1, $(date)" >>"$log"
  "$wa_eval" "$@" >>"$log" 2>&1
}

step score --out "$out" "$@" -- "$results"
status=$?
# One broken submission must not hold up the others: it is ranked as incomplete.
[ "$status" -le 1 ] || finish 2
step leaderboard --as-before -- "$out" || finish 2
step audit -- "$out" || status=1
step report -- "$out" || status=1
finish "$status"
