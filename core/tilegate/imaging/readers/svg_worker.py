"""A sandboxed program that renders the SVG on stdin to a PNG on stdout.

It is run by path, with no site packages, so that it starts in a few milliseconds.
Arguments: the renderer's folder, the width and height to fit, and the seconds of processor time.
"""

import resource
import signal
import sys

MEMORY_BYTES = 768 * 2**20


def main(folder: str, width: str, height: str, seconds: str) -> None:
    sys.path.append(folder)
    from resvg_py import svg_to_bytes

    markup = sys.stdin.buffer.read().decode()
    # With a limit of 0 descriptors, no file or socket can be opened, whatever the markup says.
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS does not enforce it
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGPROF})
    signal.setitimer(signal.ITIMER_PROF, float(seconds))
    sys.stdout.buffer.write(
        svg_to_bytes(markup, width=int(width), height=int(height), dpi=96, skip_system_fonts=True)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
