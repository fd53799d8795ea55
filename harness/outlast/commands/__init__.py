"""One typed function for each command, which imports what it needs when it runs."""

from outlast.commands.diagnosing import compare as compare
from outlast.commands.diagnosing import explain as explain
from outlast.commands.diagnosing import prompts as prompts
from outlast.commands.files import calibrate as calibrate
from outlast.commands.files import import_log as import_log
from outlast.commands.gating import check as check
from outlast.commands.reporting import report as report
from outlast.commands.running import run as run
from outlast.commands.running import tune as tune
from outlast.commands.serving import record as record
from outlast.commands.serving import serve as serve
from outlast.commands.spending import advise as advise
from outlast.commands.spending import spend as spend
