import io

import av
import numpy as np
import pytest
from PIL import Image

from imaging.pictures import blotches, errors, ink, name_of, over
from media.videos import RATE, add_track, media_views, sound, video, write_track
from tilegate.errors import ImageError
from tilegate.imaging import Coverage
from tilegate.media import sniff_media

SIZE = (160, 96)
FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}


def pan(seed, count):
    wide = blotches(seed, (220, 96))
    return [wide.crop((at * 60 // count, 0, at * 60 // count + 160, 96)) for at in range(count)]


def time_of(seen, picture, within=10):
    apart = errors(seen, picture)
    return seen.places[apart.argmin()].time_s if apart.min() <= within else None


def reason(data):
    with pytest.raises(ImageError) as error:
        media_views(data)
    assert "\n" not in error.value.message
    return error.value.reason


@pytest.mark.parametrize(
    ("format", "codec", "options"),
    [
        ("mp4", "libx264", {}),
        ("mp4", "libx265", FRAGMENTED),
        ("mp4", "libx265", {"pixels": "yuv420p10le"}),
        ("mp4", "libsvtav1", {}),
        ("mov", "libx264", {"pixels": "yuv444p"}),
        ("webm", "libvpx", {}),
        ("webm", "libvpx-vp9", {}),
        ("matroska", "libx264", {}),
        ("mpegts", "libx264", {}),
        ("mpegts", "libx264", {"mpegts_m2ts_mode": "1"}),
    ],
)
def test_a_short_insert_between_key_frames_is_found_at_its_time(format, codec, options):
    frames, insert = pan(0, 75), blotches(1, SIZE)
    frames[43:45] = [insert] * 2
    seen = media_views(video(frames, format, codec, **options))
    assert time_of(seen, insert) == pytest.approx(43 / RATE, abs=0.05)
    assert len(seen.names) <= 5 and seen.coverage is Coverage.COMPLETE


def test_one_frame_is_found_wherever_it_falls_among_the_b_frames():
    frames = pan(0, 160)
    inserts = {at: blotches(at, SIZE) for at in range(10, 160, 17)}
    seen = media_views(video([inserts.get(at, frame) for at, frame in enumerate(frames)]))
    assert {at: time_of(seen, each, 14) for at, each in inserts.items()} == {
        at: at / RATE for at in inserts
    }


def test_every_scene_gets_a_view_and_a_still_one_only_one():
    scenes = [blotches(at, SIZE) for at in range(40)]
    seen = media_views(video([scene for scene in scenes for _ in range(15)]))
    starts = [time_of(seen, scene) for scene in scenes]
    assert starts == pytest.approx(np.arange(40) * 15 / RATE, abs=0.1)
    assert len(seen.names) == 40
    assert len(media_views(video([scenes[0]] * 400)).names) == 1


def test_each_slide_gets_a_view_although_all_have_the_same_colours():
    cells = np.arange(24, dtype=np.uint8) * 10
    shuffled = (np.random.default_rng(seed).permutation(cells).reshape(4, 6) for seed in range(30))
    slides = [Image.fromarray(each).resize(SIZE, Image.Resampling.BICUBIC) for each in shuffled]
    seen = media_views(video(slides, "matroska", times=range(30)))
    assert [time_of(seen, slide) for slide in slides] == list(range(30))


def test_a_picture_that_fades_in_and_out_is_found():
    first, faded = blotches(0, SIZE), blotches(1, SIZE)
    shares = [*[0] * 20, *np.linspace(0, 1, 20), *[1] * 12, *np.linspace(1, 0, 20), *[0] * 20]
    seen = media_views(video([Image.blend(first, faded, share) for share in shares]))
    assert errors(seen, faded).min() < 0.2 * errors(seen, faded)[0]  # four fifths faded in


def test_the_times_follow_a_variable_frame_rate():
    scenes, times = [blotches(at, SIZE) for at in range(4)], [0, 0.04, 7, 7.6]
    seen = media_views(video(scenes, "matroska", times=times))
    assert [time_of(seen, scene) for scene in scenes] == times


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_is_applied(degrees):
    stored = blotches(0, SIZE)
    seen = media_views(video([stored] * 3, edit=lambda it: it.set_display_rotation(degrees)))
    assert name_of(seen, stored.rotate(degrees, expand=True), within=8)


def test_wide_pixels_make_a_wide_picture():
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = 3

    frames = [blotches(0, SIZE)] * 3
    assert len(media_views(video(frames)).names) == 1
    assert "frame at 0.000 s, window 1 of 9" in media_views(video(frames, edit=widen)).names


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_a_picture_in_the_alpha_channel_is_seen(codec):
    drawn = ink(blotches(0, SIZE), "black")
    frames = [Image.new("RGBA", SIZE)] * 20 + [drawn] * 5
    seen = media_views(video(frames, "webm", codec, pixels="yuva420p"))
    assert time_of(seen, over(drawn, "white")) == 0.8


def test_a_second_track_is_judged_too():
    with av.open(file := io.BytesIO(), "w", "matroska") as container:
        for seed, track in enumerate([add_track(container, "libx264", SIZE) for _ in range(2)]):
            write_track(container, track, [blotches(seed, SIZE)] * 10)
    seen = media_views(file.getvalue())
    assert name_of(seen, blotches(0)) and name_of(seen, blotches(1))


@pytest.mark.parametrize(
    ("format", "codec", "options"),
    [
        ("mp4", "libx264", {"movflags": "frag_every_frame+empty_moov"}),
        ("webm", "libvpx", {}),
        ("mpegts", "libx264", {}),
    ],
)
def test_a_file_that_is_cut_off_is_judged_as_far_as_it_plays(format, codec, options):
    scenes = [blotches(at, SIZE) for at in range(10)]
    data = video([scene for scene in scenes for _ in range(15)], format, codec, **options)
    seen = media_views(data[: len(data) * 7 // 10])
    assert name_of(seen, scenes[4], 10) and not name_of(seen, scenes[9], 10)
    assert seen.coverage is Coverage.COMPLETE


def test_a_fragmented_file_may_be_cut_off_inside_a_header():
    data = video(pan(0, 30), movflags="frag_every_frame+empty_moov")
    assert name_of(media_views(data[: data.rindex(b"trun") + 14]), pan(0, 30)[0], 10)


def test_damage_in_the_middle_leaves_it_incomplete():
    data = bytearray(video([blotches(at // 10, SIZE) for at in range(200)]))
    data[len(data) // 3 : len(data) // 3 + 2000] = b"\xff" * 2000
    assert media_views(bytes(data)).coverage is Coverage.INCOMPLETE


def test_what_cannot_be_judged_gets_its_reason():
    frames = pan(0, 10)
    plain = video(frames)
    key = {"encryption_key": "ab" * 16, "encryption_kid": "cd" * 16}
    files = {
        "no_picture": sound(),
        "damaged": plain[: plain.index(b"moov") - 4],
        "unsupported": video(frames, codec="mpeg4"),
        "encrypted": video(frames, encryption_scheme="cenc-aes-ctr", **key),
        "too_long": video(frames[:2], "matroska", times=[0, 25 * 3600]),
        "too_many_pixels": video([Image.new("L", (8448, 4352))]),
    }
    assert {expected: reason(data) for expected, data in files.items()} == {r: r for r in files}


def test_playlists_and_text_are_no_video():
    for text in (b"#EXTM3U\n#EXTINF:4,\nfile:///a.ts\n", b"ffconcat version 1.0\n", b"The free"):
        assert sniff_media(text) is None
    assert sniff_media(b"G" * 1000) is None
