"""The build backend that pip calls. The wheel holds a whole prefix, which pip unpacks into the environment's own."""

import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import tomli
from wheel.wheelfile import WheelFile  # type: ignore[import-untyped]

PROJECT = tomli.loads(Path("pyproject.toml").read_text())["project"]
VERSION = tomli.loads(Path("Cargo.toml").read_text())["workspace"]["package"]["version"]
RELEASE = f"{PROJECT['name'].replace('-', '_')}-{VERSION}"


def metadata() -> str:
    fields = {
        "Metadata-Version": "2.4",
        "Name": PROJECT["name"],
        "Version": VERSION,
        "Summary": PROJECT["description"],
        "License-Expression": PROJECT["license"],
        "License-File": "LICENSE",
        "Description-Content-Type": "text/markdown",
    }
    return "".join(f"{key}: {value}\n" for key, value in fields.items()) + "\n" + Path(PROJECT["readme"]).read_text()


def replace_links(prefix: Path) -> None:
    """A wheel holds no symbolic links, and a copy of a library would give a process its state twice."""
    for link in [path for path in prefix.rglob("*") if path.is_symlink()]:
        target = link.resolve()
        link.unlink()
        if link.suffix == ".so":
            link.write_text(f"INPUT({target.name})\n")
        else:
            shutil.copy(target, link)


def platform_tag(prefix: Path) -> str:
    """Names the newest glibc whose symbols any file needs. Before 2.17, no Rust program runs."""
    binaries = [path for path in prefix.rglob("*") if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    needs = subprocess.check_output(["readelf", "--version-info", "--wide", *binaries], text=True)
    minors = [int(minor) for minor in re.findall(r"Name: GLIBC_2\.(\d+)", needs)]
    if not minors:
        return f"linux_{platform.machine()}"
    return f"manylinux_2_{max(*minors, 36 if 'GLIBC_ABI_DT_RELR' in needs else 17)}_{platform.machine()}"


def build_wheel(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    """With `--config-settings profile=debug`, builds without optimisation."""
    if not shutil.which("cargo"):
        raise SystemExit("building Tern needs Rust's cargo, which is not in PATH")
    profile = (config_settings or {}).get("profile", "release")
    if profile not in ("debug", "release"):
        raise SystemExit(f"profile is {profile}, and must be debug or release")
    with tempfile.TemporaryDirectory() as scratch:
        prefix, info = Path(scratch, f"{RELEASE}.data/data"), Path(scratch, f"{RELEASE}.dist-info")
        options = ["--no-modules", *(["--debug"] if profile == "debug" else [])]
        subprocess.run(["cargo", "xtask", "install", "--prefix", str(prefix), *options], check=True)
        binaries = [path for path in [*prefix.glob("bin/*"), *prefix.glob("lib/*.so.*")] if not path.is_symlink()]
        subprocess.run(["strip", "--strip-debug", *binaries], check=True)
        tag = f"py3-none-{platform_tag(prefix)}"
        replace_links(prefix)
        (info / "licenses").mkdir(parents=True)
        shutil.copy("LICENSE", info / "licenses")
        (info / "METADATA").write_text(metadata())
        (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: tern\nRoot-Is-Purelib: false\nTag: {tag}\n")
        name = f"{RELEASE}-{tag}.whl"
        with WheelFile(Path(wheel_directory, name), "w") as wheel:
            wheel.write_files(scratch)
    return name


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    """Holds what is committed."""
    name = f"{RELEASE}.tar.gz"
    options = [f"--prefix={RELEASE}/", f"--add-virtual-file={RELEASE}/PKG-INFO:{metadata()}"]
    subprocess.run(["git", "archive", *options, "--output", str(Path(sdist_directory, name)), "HEAD"], check=True)
    return name
