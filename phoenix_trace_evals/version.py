"""The package version, which is part of every stored fingerprint."""

VERSION = "0.3.0"
