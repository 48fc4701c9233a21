"""Writes sidecars as `vipe infer` does."""

import zipfile

import numpy as np
import OpenEXR


def write_vipe(video, poses, cameras, depth, rows, folder=None):
    folder = folder or video.parent / "vipe_results"
    for name in ("pose", "intrinsics", "depth", "vipe", "rgb"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    np.savez(folder / "pose" / f"{video.stem}.npz", data=poses[rows], inds=rows)
    own = np.arange(0, len(cameras), 5)
    np.savez(folder / "intrinsics" / f"{video.stem}.npz", data=cameras[own][:, (0, 1, 0, 1), (0, 1, 2, 2)], inds=own)
    (folder / "intrinsics" / f"{video.stem}_camera.txt").write_text("".join(f"{n}: PINHOLE\n" for n in own))
    (folder / "vipe" / f"{video.stem}_info.pkl").write_bytes(b"never opened")
    (folder / "rgb" / video.name).write_bytes(video.read_bytes())
    with zipfile.ZipFile(folder / "depth" / f"{video.stem}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number, frame in enumerate(depth):
            header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
            OpenEXR.File(header, {"Z": frame.astype(np.float16)}).write(str(folder / "frame.exr"))
            archive.write(folder / "frame.exr", f"{number:05d}.exr")
    (folder / "frame.exr").unlink()
    return folder
