"""Writes sidecars as `vipe infer` does."""

import zipfile

import Imath
import numpy as np
import OpenEXR


def write_exr(path, planes, corner=(0, 0)):
    height, width = next(iter(planes.values())).shape
    header, kinds = OpenEXR.Header(width, height), {2: Imath.PixelType.HALF, 4: Imath.PixelType.FLOAT}
    header["dataWindow"] = Imath.Box2i(Imath.V2i(*corner), Imath.V2i(corner[0] + width - 1, corner[1] + height - 1))
    header["channels"] = {name: Imath.Channel(Imath.PixelType(kinds[one.itemsize])) for name, one in planes.items()}
    file = OpenEXR.OutputFile(str(path), header)
    file.writePixels({name: plane.tobytes() for name, plane in planes.items()})
    file.close()
    return path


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
            write_exr(folder / "frame.exr", {"Z": frame.astype(np.float16)})
            archive.write(folder / "frame.exr", f"{number:05d}.exr")
    (folder / "frame.exr").unlink()
    return folder
