"""Gives the package its dependencies, with the build of OpenCV that the target environment has already.

OpenCV's four distributions all write to the folder `cv2`, so a second one would overwrite the first.
"""

import sysconfig
from importlib.metadata import distributions

from hatchling.metadata.plugin.interface import MetadataHookInterface

HEADLESS = "opencv-python-headless"
BUILDS = ("opencv-contrib-python", "opencv-python", "opencv-contrib-python-headless", HEADLESS)


class Dependencies(MetadataHookInterface):
    def update(self, metadata):
        # While pip builds, the environment's packages cannot be imported, but their folder is still named here.
        folders = [sysconfig.get_path("platlib")]
        build = next((name for name in BUILDS if any(distributions(name=name, path=folders))), HEADLESS)
        metadata["dependencies"] = [one.replace(HEADLESS, build) for one in self.config["dependencies"]]
