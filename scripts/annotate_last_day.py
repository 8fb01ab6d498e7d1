#!/usr/bin/env python3
"""Annotate the last day's traces, and those of any nights that were missed. For cron or a CI schedule.

    annotate_last_day.py --project support

It takes every option of `trace-evals annotate`, and exits as that does.
"""

import sys

from phoenix_trace_evals.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "annotate")
    main()
