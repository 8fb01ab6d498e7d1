"""The package version, which is part of every stored fingerprint."""

VERSION = "0.2.0"
