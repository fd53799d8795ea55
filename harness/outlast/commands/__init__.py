"""Defines one typed function for each command, for both the command line and Python.

Each function imports what it needs only when it runs, so that `outlast --help` starts quickly.
"""

from outlast.commands.check_nightly import check as check
from outlast.commands.explain_compare_prompts import compare as compare
from outlast.commands.explain_compare_prompts import explain as explain
from outlast.commands.explain_compare_prompts import prompts as prompts
from outlast.commands.import_calibrate_init import calibrate as calibrate
from outlast.commands.import_calibrate_init import import_log as import_log
from outlast.commands.report_show import report as report
from outlast.commands.run_tune import run as run
from outlast.commands.run_tune import tune as tune
from outlast.commands.serve_record import record as record
from outlast.commands.serve_record import serve as serve
from outlast.commands.spend_advise import advise as advise
from outlast.commands.spend_advise import spend as spend
from outlast.commands.sweep_command import sweep as sweep
