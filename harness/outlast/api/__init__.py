"""One typed function for each command, which imports what it needs when it runs."""

from outlast.api.diagnosing import compare as compare
from outlast.api.diagnosing import explain as explain
from outlast.api.diagnosing import prompts as prompts
from outlast.api.files import calibrate as calibrate
from outlast.api.files import import_log as import_log
from outlast.api.gating import check as check
from outlast.api.reporting import report as report
from outlast.api.running import run as run
from outlast.api.running import tune as tune
from outlast.api.serving import record as record
from outlast.api.serving import serve as serve
from outlast.api.spending import advise as advise
from outlast.api.spending import spend as spend
