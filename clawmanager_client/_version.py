__version__ = "0+checkout"  # A wheel has its own, from tools/build_version.py.
