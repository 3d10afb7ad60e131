import pytest

from harness import noise_jpeg


@pytest.fixture(scope="session")
def categories_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("categories") / "categories.toml"
    path.write_text('[cup]\ngroup = "safe"\n[cat]\ngroup = "restricted"\n')
    return path


@pytest.fixture(scope="session")
def write_images():
    def write(folder, **counts):
        """Meaningless pictures, all different, in a folder for each name."""
        for label, (name, count) in enumerate(counts.items()):
            (folder / name).mkdir(parents=True)
            for index in range(count):
                (folder / name / f"{index}.jpg").write_bytes(noise_jpeg(1000 * label + index))
        return folder

    return write
