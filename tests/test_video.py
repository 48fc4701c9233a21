"""Frame n is the n-th frame of a plain sequential decode, in the colours that went in."""

import socket
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from support import decode, encode

import worldatlas_eval as wa
from worldatlas_eval.core import limits
from worldatlas_eval.core.errors import TRANSIENT, NotApplicable
from worldatlas_eval.readers.frames import ArrayVideo, Frame
from worldatlas_eval.readers.video import Video, open_video

COUNT = 50
B_FRAMES = {"x264-params": "keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0:b-pyramid=normal", "crf": "12"}
OPEN_GOP = B_FRAMES | {"x264-params": B_FRAMES["x264-params"] + ":open-gop=1"}


def pictures(width=96, height=64, count=COUNT):
    """A drifting field of strong colours, so that neighbouring frames differ and a wrong matrix shows."""
    coarse = np.random.default_rng(0).integers(20, 236, (3, 3 + (width + 3 * count) // 48, 3), np.uint8)
    field = cv2.resize(coarse, (width + 3 * count, height), interpolation=cv2.INTER_LINEAR)
    return [np.ascontiguousarray(field[:, 3 * number :][:, :width]) for number in range(count)]


def audio_first(container):
    stream = container.add_stream("aac", rate=8000, layout="mono")

    def finish():
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 1024), np.float32), format="fltp", layout="mono")
        frame.sample_rate, frame.pts = 8000, 0
        container.mux([*stream.encode(frame), *stream.encode()])

    return finish


def tagged(**tags):
    return lambda stream: [setattr(stream.codec_context, key, value) for key, value in tags.items()]


CASES = {
    "b-frames.mp4": {"options": B_FRAMES},
    "b-frames.mov": {"options": B_FRAMES},
    "b-frames.mkv": {"options": B_FRAMES},
    "b-frames.avi": {"options": B_FRAMES},
    "open-gop.mp4": {"options": OPEN_GOP},
    "open-gop.mkv": {"options": OPEN_GOP},
    "intra-refresh.mp4": {"options": {"x264-params": "keyint=10:intra-refresh=1", "crf": "12"}},
    "interlaced.mp4": {"options": {"x264-params": "interlaced=1", "crf": "12"}},
    "late-start.mp4": {"options": B_FRAMES, "times": 7300 + 100 * np.arange(COUNT)},
    "late-start.mkv": {"options": B_FRAMES, "times": 7300 + 100 * np.arange(COUNT)},
    "variable-rate.mp4": {"options": B_FRAMES, "times": np.cumsum(np.random.default_rng(0).integers(20, 400, COUNT))},
    "fragments-with-no-count.mp4": {"options": B_FRAMES, "muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "live-with-no-duration.mkv": {"options": B_FRAMES, "muxer": {"live": "1"}},
    "audio-first.mp4": {"options": B_FRAMES, "prepare": audio_first},
    "vp8.webm": {"codec": "libvpx", "options": {"auto-alt-ref": "1", "lag-in-frames": "16", "b": "2M", "crf": "4"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"auto-alt-ref": "1", "crf": "10", "b": "0", "cpu-used": "5"}},
    "hevc.mp4": {"codec": "libx265", "options": {"crf": "10", "x265-params": "log-level=none:keyint=12"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2", "b": "2M"}},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p", "options": {"b": "5M"}},
    "10-bit.mp4": {"pixels": "yuv420p10le", "options": B_FRAMES},
    "444.mp4": {"pixels": "yuv444p", "options": B_FRAMES},
    "full-range.mp4": {"options": B_FRAMES, "colour": {"dst_color_range": "JPEG"}, "adjust": tagged(color_range=2)},
    "bt709.mp4": {"options": B_FRAMES, "colour": {"dst_colorspace": "ITU709"}, "adjust": tagged(colorspace=1)},
}


def assert_reads_like_a_plain_decode(path, sources):
    plain, video = decode(path), Video(path)
    assert video.frame_count == len(plain) == len(sources)
    last = len(plain) - 1
    for wanted in ([last], [0, last // 2, last], range(1, last, 7), range(len(plain)), *([n] for n in range(9, 14))):
        frames = video.read([number for number in wanted if number <= last])
        assert list(frames) == [number for number in wanted if number <= last]
        for number, frame in frames.items():
            np.testing.assert_array_equal(frame.rgb(), plain[number])
            error = np.abs(frame.rgb().astype(int) - sources[number])
            assert error.mean() < 3.5 and error[:, -6:].mean() < 5


@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_file(tmp_path, name):
    assert_reads_like_a_plain_decode(encode(tmp_path / name, pictures(), **CASES[name]), pictures())


@pytest.mark.parametrize("width", [828, 1294])
def test_widths_that_are_no_multiple_of_16(tmp_path, width):
    sources = pictures(width, 34, 15)
    assert_reads_like_a_plain_decode(encode(tmp_path / "a.mp4", sources, options=B_FRAMES), sources)


@pytest.mark.parametrize(("codec", "options"), [("libx264", {"crf": "12"}), ("ffv1", {})])
def test_grey(tmp_path, codec, options):
    sources = [picture[..., :1].repeat(3, axis=2) for picture in pictures()]
    path = encode(tmp_path / "a.mkv", sources, codec, "gray", options, adjust=tagged(color_range=2))
    assert_reads_like_a_plain_decode(path, sources)


def test_an_edit_list_hides_the_frames_before_it(tmp_path):
    path = encode(tmp_path / "a.mp4", pictures(), options=B_FRAMES, times=100 * (np.arange(COUNT) - 5))
    assert_reads_like_a_plain_decode(path, pictures()[5:])


def remux(source, target, skip=0, restamp=False):
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        like = getattr(new, "add_stream_from_template", lambda template: new.add_stream(template=template))  # PyAV 13's
        stream = like(old.streams.video[0])
        packets = [packet for packet in old.demux(video=0) if packet.size]
        start = [place for place, packet in enumerate(packets) if packet.is_keyframe][skip]
        for number, packet in enumerate(packets[start:]):
            if restamp:
                packet.pts = packet.dts = number
                packet.time_base = Fraction(1, 10)
            packet.stream = stream
            new.mux(packet)
    return target


def test_b_frames_stamped_in_decoding_order(tmp_path):
    source = encode(tmp_path / "a.mp4", pictures(), options=B_FRAMES)
    assert_reads_like_a_plain_decode(remux(source, tmp_path / "b.mkv", restamp=True), pictures())


def test_a_file_cut_at_an_open_gop(tmp_path):
    options = B_FRAMES | {"x264-params": "keyint=14:min-keyint=14:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
    source = encode(tmp_path / "a.mp4", pictures(), options=options)
    assert_reads_like_a_plain_decode(remux(source, tmp_path / "b.mkv", skip=1), pictures()[14:])


def test_a_header_that_claims_more_frames(tmp_path):
    path = encode(tmp_path / "a.avi", pictures(), options=B_FRAMES)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"avih") + 24, 500)
    struct.pack_into("<I", content, content.index(b"strh") + 40, 500)
    path.write_bytes(content)
    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == 500
    assert_reads_like_a_plain_decode(path, pictures())


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_metadata_is_applied_as_players_do(tmp_path, degrees):
    path = encode(tmp_path / "a.mp4", pictures(count=2))
    content, (cosine, sine) = bytearray(path.read_bytes()), {90: (0, 1), 180: (-1, 0), 270: (0, -1)}[degrees]
    matrix = [2**16 * value for value in (cosine, sine, 0, -sine, cosine)]  # as phones write a clockwise turn
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, *matrix)
    path.write_bytes(content)
    expected = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    assert np.abs(expected - np.rot90(pictures(count=2)[0], -degrees // 90).astype(int)).mean() < 6
    assert Video(path).size == expected.shape[1::-1] == ((96, 64) if degrees == 180 else (64, 96))
    assert np.abs(Video(path).read([0])[0].rgb().astype(int) - expected).mean() < 1


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_tags_that_are_not_utf8_do_not_matter(tmp_path, suffix):
    def tag(stream):
        stream.metadata["title"] = stream.container.metadata["title"] = "caf? noir"

    path = encode(tmp_path / f"a.{suffix}", pictures(), adjust=tag)
    expected, content = decode(path), path.read_bytes()
    assert b"caf? noir" in content
    path.write_bytes(content.replace(b"caf? noir", "café noir".encode("latin-1")))
    if int(av.__version__.partition(".")[0]) < 19:
        with pytest.raises(NotApplicable, match="needs PyAV 19") as refusal:
            Video(path)
        assert refusal.value.code in TRANSIENT  # so it is tried again after an upgrade
    else:
        np.testing.assert_array_equal([frame.rgb() for frame in Video(path).all_frames()], expected)


def test_cover_art_is_no_video(tmp_path):
    cover = cv2.imencode(".jpg", pictures()[0])[1].tobytes()
    with av.open(str(tmp_path / "song.mp4"), "w") as container:
        container.metadata["title"] = "x" * len(cover)
        audio_first(container)()
    content = bytearray((tmp_path / "song.mp4").read_bytes().replace(b"x" * len(cover), cover))
    title = content.index(b"\xa9nam")
    content[title : title + 4], content[title + 15] = b"covr", 13  # the title becomes a JPEG
    (tmp_path / "song.mp4").write_bytes(content)
    with av.open(str(tmp_path / "song.mp4")) as container:
        assert len(container.streams.video) == 1
    with pytest.raises(NotApplicable, match="no video stream"):
        Video(tmp_path / "song.mp4")


def test_a_later_frame_of_another_size_is_resized_to_the_earlier(tmp_path):
    parts = [encode(tmp_path / f"{width}.h264", pictures(width, width // 2, 5)) for width in (96, 64)]
    (tmp_path / "both.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    path = remux(tmp_path / "both.h264", tmp_path / "a.mkv", restamp=True)
    found = wa.analyze_memory_rollout(path).pictures
    ((first, later),) = found.views([(0, 9)])
    assert first.size == later.size == (96, 48)
    np.testing.assert_array_equal(
        found.rgb(later), cv2.resize(decode(path)[9], (96, 48), interpolation=cv2.INTER_CUBIC)
    )


def test_ordinary_h264_is_counted_and_read_without_a_full_decode(tmp_path, monkeypatch):
    monkeypatch.delattr(Video, "all_frames")
    for name in ("b-frames.mp4", "open-gop.mp4", "b-frames.mkv"):
        video = Video(encode(tmp_path / name, pictures(), **CASES[name]))
        assert (video.frame_count, video.fps, list(video.read([11, 47]))) == (COUNT, 10, [11, 47])


@pytest.mark.parametrize("share", [0, 0.01, 0.6, 0.8])
@pytest.mark.parametrize("name", ["a.mp4", "faststart.mp4", "a.mkv", "a.avi", "a.webm"])
def test_a_truncated_video_is_refused(tmp_path, name, share):
    codec, muxer = "libvpx" if name == "a.webm" else "libx264", {"movflags": "faststart"} if "fast" in name else None
    path = encode(tmp_path / name, pictures(), codec, options={"crf": "5"}, muxer=muxer)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(NotApplicable, match=name) as refusal:
        Video(path)
    assert refusal.value.code == "invalid_input"


@pytest.mark.parametrize("flags", ["faststart", "frag_keyframe+empty_moov", "frag_keyframe"])
def test_an_mp4_that_is_cut_between_two_frames_is_refused(tmp_path, flags):
    path = encode(tmp_path / "a.mp4", pictures(), options=B_FRAMES, muxer={"movflags": flags})
    whole = path.read_bytes()
    with av.open(str(path)) as container:
        starts = [packet.pos for packet in container.demux(video=0) if packet.size]
    for start in starts[1:]:
        path.write_bytes(whole[:start])
        with pytest.raises(NotApplicable, match="truncated"):
            Video(path)
    path.write_bytes(whole + b"a note that some tool added")
    assert Video(path).frame_count == COUNT


@pytest.mark.parametrize("kind", ["file", "folder", "array"])
def test_the_first_frame_is_decoded_once(tmp_path, monkeypatch, kind):
    for number, picture in enumerate(pictures(count=3)):
        cv2.imwrite(str(tmp_path / f"{number}.png"), picture)
    path = tmp_path if kind == "folder" else encode(tmp_path / "a.mp4", pictures(count=3))
    made, make = [], Frame.__init__
    monkeypatch.setattr(Frame, "__init__", lambda self, decoded: made.append(decoded) or make(self, decoded))
    video = ArrayVideo(pictures(count=3), 1) if kind == "array" else open_video(path, None, lambda: None)
    assert video.size == video.first_frame.size == (96, 64) and len(set(map(id, made))) == 1


def test_a_playlist_named_mp4_opens_nothing(tmp_path):
    encode(tmp_path / "real.mp4", pictures())
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlists = [
            f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{url}\n#EXT-X-ENDLIST\n",
            "ffconcat version 1.0\nfile real.mp4\n",
        ]
        for text in playlists:
            (tmp_path / "a.mp4").write_text(text)
            with pytest.raises(NotApplicable, match="cannot be read as an MP4"):
                Video(tmp_path / "a.mp4")
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("limit", "value"), [("FRAME_PIXELS", 96 * 64 - 1), ("FRAMES", COUNT - 1), ("VIDEO_BYTES", 99)]
)
def test_limits(tmp_path, monkeypatch, limit, value):
    path = encode(tmp_path / "a.mp4", pictures())
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(NotApplicable, match=f"limit of {value:,}") as refusal:
        Video(path)
    assert refusal.value.code == "limit_exceeded"


@pytest.mark.parametrize("damage", ["zeroed", "flipped"])
def test_a_damaged_packet_never_gives_other_pixels_than_a_plain_decode(tmp_path, damage):
    path = encode(tmp_path / "a.mp4", pictures(), options=B_FRAMES)
    clean, whole, refused = decode(path), path.read_bytes(), 0
    with av.open(str(path)) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]
    for start, size in packets[1:24]:
        content = bytearray(whole)
        if damage == "zeroed":
            content[start + 4 : start + size] = bytes(size - 4)
        else:
            content[start + 5] ^= 0xFF
        path.write_bytes(content)
        try:
            frames = Video(path).read([10, 22])
        except NotApplicable:
            refused += 1
            continue
        for number, frame in frames.items():
            if not np.array_equal(frame.rgb(), clean[number]):
                np.testing.assert_array_equal(frame.rgb(), list(Video(path).all_frames())[number].rgb())
    assert refused


def test_colours_that_cannot_be_converted_are_the_videos_fault(tmp_path, out):
    encode(tmp_path / "ycgco.mp4", pictures(), adjust=tagged(colorspace=8))
    assert not wa.check(tmp_path).ok
    (problem,) = wa.score(tmp_path, out=out, metrics="recall").problems
    assert problem.code == "invalid_input" and "YCgCo" in problem.message
