import json

from media import documents
from media.videos import video
from tilegate_cli.main import run
from tints import tinted


def test_a_video_or_pdf_is_one_example_and_text_alone_is_none(
    colour_bundle, paint, tmp_path, capsys
):
    for at in range(5):
        safe = paint(f"green/{at}.png", (0, 200 + at, 0)).parent
    (unsafe := safe.with_name("red")).mkdir()
    (unsafe / "clip.mp4").write_bytes(video([tinted(0, "lime"), tinted(1, "red")], times=(0, 1)))
    (unsafe / "a.pdf").write_bytes(documents.report(2, {2: tinted(2, "red")}))
    (safe / "text.pdf").write_bytes(documents.report(2))
    arguments = [str(colour_bundle), str(safe.parent)]

    assert run(["evaluate", *arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["images"], result["blocked"]["accuracy"]["value"]) == (7, 1)
    assert [file["path"] for file in result["skipped"]] == [str(safe / "text.pdf")]

    out = f"--out={tmp_path / 'policy.toml'}"
    assert run(["calibrate", *arguments, out, "--false-block-rate=50%"]) == 0
    assert "text.pdf: the PDF has text only" in capsys.readouterr().err
