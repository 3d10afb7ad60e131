"""Triton's entry to this step. config.pbtxt names the stage that it runs."""

from tilegate_server.backend import TritonPythonModel

__all__ = ["TritonPythonModel"]
