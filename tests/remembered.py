"""Tests score the same few videos over and over. Slow functions of nothing but their arguments answer from memory."""

import hashlib
import pickle
import threading
from collections import OrderedDict
from types import SimpleNamespace

import cv2
import numpy as np

from worldatlas_eval.inputs import probes, screen
from worldatlas_eval.odometry import agreement

_UNKNOWN = object()


def remembering(function, most):
    """`function`, with its `most` latest answers kept. Each caller gets arrays of its own."""
    answers, lock = OrderedDict(), threading.Lock()

    def answer(*arguments, **options):
        key = hashlib.sha256(pickle.dumps((arguments, options))).digest()
        with lock:
            found = answers.get(key, _UNKNOWN)
        if found is _UNKNOWN:
            found = _copied(function(*arguments, **options))
        with lock:
            answers[key] = found
            answers.move_to_end(key)
            if len(answers) > most:
                answers.popitem(last=False)
        return _copied(found)

    return answer


def _copied(answer):
    if type(answer) is tuple:
        return tuple(map(_copied, answer))
    return answer.copy() if isinstance(answer, np.ndarray) else answer


def remember_opencv(monkeypatch):
    # At the tests' sizes, each of the three keeps up to about 200 MB.
    monkeypatch.setattr(cv2, "calcOpticalFlowPyrLK", remembering(cv2.calcOpticalFlowPyrLK, 50_000))
    monkeypatch.setattr(cv2, "goodFeaturesToTrack", remembering(cv2.goodFeaturesToTrack, 50_000))
    create = cv2.SIFT.create
    describe = remembering(lambda *given, how, named: create(*how, **named).detectAndCompute(*given), 1_000)

    def sift(*how, **named):
        return SimpleNamespace(detectAndCompute=lambda grey, mask: describe(grey, mask, how=how, named=named))

    monkeypatch.setattr(cv2, "SIFT", SimpleNamespace(create=sift))


_follow = remembering(probes.follow_probe, 10_000)
_TRACK_TEST = [
    (probes, "follow_probe", lambda numbers, pictures: _follow(numbers, {one: pictures[one] for one in numbers})),
    (screen, "find_screen", remembering(screen.find_screen, 200)),
    (agreement, "with_best_camera", remembering(agreement.with_best_camera, 200)),
    (agreement, "find_fault", remembering(agreement.find_fault, 1_000)),
]


def remember_track_test(monkeypatch):
    """Not for a test that changes the constants of these functions, or counts their work."""
    for module, name, function in _TRACK_TEST:
        monkeypatch.setattr(module, name, function)
