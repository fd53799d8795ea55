"""The verdict, and the flags that qualify it, in plain words."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from outlast.analysis.comparison import Ratio, cost_ratio, shared_steps
from outlast.analysis.standing import Standing, standings
from outlast.analysis.study import PREFIX, Contest
from outlast.reports.figures import count, dollars, listed, percent, plural

_MOST_FLAGS = 8


def verdict_lines(contest: Contest) -> list[str]:
    first, *rest = _sentences(contest)
    return [f"Verdict: {first}", *rest]


def winner_in_brief(contest: Contest) -> str:
    cheapest = contest.verdict.cheapest
    return listed(cheapest) + (" (tie)" if len(cheapest) > 1 else "") if cheapest else "no winner"


def flags(contests: Sequence[Contest]) -> list[str]:
    """What the reader must know before trusting the figures."""
    said: dict[str, dict[str, None]] = defaultdict(dict)
    idle: dict[str, bool] = {}
    several = len(contests) > 1
    for contest in contests:
        for arm in standings(contest):
            name = f"{arm.arm} ({contest.scenario}, {contest.provider})" if several else arm.arm
            for trial in arm.played:
                if trial.cut_short:
                    said[trial.message or f"Cut short ({trial.status})."][name] = None
                if trial.summariser_failed:
                    said["Its summariser failed, so these are not the arm's true figures."][
                        name
                    ] = None
                for warning in trial.warnings:
                    said[warning][name] = None
                if arm.arm not in (contest.baseline, *PREFIX) and trial.steps_completed:
                    idle[arm.arm] = idle.get(arm.arm, True) and not trial.changed
    lines = [f"{listed(list(names), 3)}: {message}" for message, names in said.items()]
    if len(lines) > _MOST_FLAGS:
        lines[_MOST_FLAGS - 1 :] = [f"{len(lines) - _MOST_FLAGS + 1} more are in --format json."]
    if never := [arm for arm in idle if idle[arm]]:
        lines.append(f"{listed(never)} never changed anything here.")
    return lines


def _sentences(contest: Contest) -> Iterator[str]:
    verdict, arms = contest.verdict, standings(contest)
    judged = [arm for arm in arms if not arm.trials[0].cut_short]
    if not judged:
        yield "none, as no trial ran to its end."
        return
    if not any(arm.total("steps_completed") for arm in judged):
        yield "none, as the very first step does not fit. Try a larger --context-limit."
    elif len(judged) == 1:
        only = "ran" if len(arms) == 1 else "ran to its end"
        losses = f" {_losses(judged[0])}" if _losses(judged[0]) else ""
        yield f"only {judged[0].arm} {only}: it {_lasting(judged)}.{losses}"
    else:
        if verdict.contenders:
            yield from _cheapest(contest)
            yield _longest(contest)
        else:
            yield "no winner, as every arm that gets anywhere loses or forgets something."
        yield from (_forgetful(Standing(contest, arm)) for arm in verdict.forgetful[:5])
        if more := verdict.forgetful[5:]:
            yield f"{listed(more)} also did better by forgetting."
    if switch := contest.price_switch:
        yield (
            f"{switch.arm} would be cheaper with cached tokens "
            f"{'above' if switch.above else 'below'} {dollars(switch.cached_price)} a million."
        )
    if verdict.cut_short:
        yield f"This is incomplete: it leaves out the trials cut short, of {listed(verdict.cut_short)}."


def _cheapest(contest: Contest) -> Iterator[str]:
    verdict, baseline = contest.verdict, contest.baseline
    if verdict.winner is None:
        yield "the cheapest is unknown, as the endpoint did not report its cached tokens."
        return
    among = ""
    if _is_undercut(contest):
        among = " of the arms that last and forget nothing"
    if len(verdict.cheapest) > 1:
        rivals = [arm for arm in verdict.cheapest if arm != verdict.winner]
        opening = f"a tie. {listed([verdict.winner, *rivals])} are the cheapest{among}, {_margin(contest)}"
    elif len(verdict.contenders) == 1 and (among or verdict.measure is None):
        opening = f"{verdict.winner} wins, as the only arm that lasts and forgets nothing"
    else:
        opening = f"{verdict.winner} is the cheapest{among}"
    standing = Standing(contest, verdict.winner)
    if baseline not in verdict.cheapest and (ratio := standing.comparison.ratio):
        opening += f": {_against(contest, ratio, baseline)} {_over(standing, baseline)}"
    kept = standing.mean("kept")
    keeps = f" It keeps {percent(kept)} of the text." if kept is not None and kept < 0.995 else ""
    if kept is not None and keeps and len(verdict.cheapest) > 1:
        keeps = f" {verdict.winner} keeps {percent(kept)} of the text."
    yield f"{opening}.{keeps}"
    start = getattr(standing.comparison, f"cheaper_from_{contest.unit}")
    if start and start > 2:
        yield f"{verdict.winner} is cheaper than {baseline} from {contest.unit} {start:,} on."


def _is_undercut(contest: Contest) -> bool:
    """Whether an arm that does not qualify is cheaper over equal work."""
    verdict = contest.verdict
    if verdict.winner is None or verdict.measure is None:
        return False
    winner = contest.arms[verdict.winner]
    others = (trials for arm, trials in contest.arms.items() if arm not in verdict.contenders)
    ratios = (cost_ratio(trials, winner, verdict.measure, contest.sample) for trials in others)
    return any(ratio and ratio.value < 1 for ratio in ratios)


def _margin(contest: Contest) -> str:
    verdict = contest.verdict
    best, *rest = (contest.arms[arm] for arm in verdict.cheapest)
    ratios = (cost_ratio(trials, best, str(verdict.measure)) for trials in rest)
    close = all(ratio is None or Ratio(ratio.value, None).tie for ratio in ratios)
    return "within 2%" if close else "within the noise"


def _longest(contest: Contest) -> str:
    longest = [Standing(contest, arm) for arm in contest.arms if arm in contest.verdict.longest]
    base = Standing(contest, contest.baseline)
    names = listed([arm.arm for arm in longest])
    if len(longest) == len(contest.arms):
        return f"Every arm {_lasting(longest)}."
    if len(longest) == 1:
        sentence = f"{names} lasts longest: it {_lasting(longest)}"
    else:
        sentence = f"{names} last longest: each {_lasting(longest)}"
    if any(
        (arm.length or 0) > (longest[0].length or 0)
        for arm in standings(contest)
        if arm not in longest
    ):
        sentence = f"Without forgetting, {sentence}"
    if base not in longest and not base.finished and not base.trials[0].cut_short:
        sentence += f"; {base.arm} {_lasting([base])}"
    return f"{sentence}."


def _lasting(arms: Sequence[Standing]) -> str:
    contest = arms[0].contest
    unit = contest.unit
    lengths = sorted({arm.length or 0 for arm in arms})
    if all(arm.finished for arm in arms):
        if contest.scenario is None:
            return "finishes every scenario"
        return f"finishes {'all ' * (lengths[0] > 1)}{plural(lengths[0], unit)}"
    ends = {getattr(trial, f"exhausted_{unit}") for arm in arms for trial in arm.trials}
    if len(ends) == 1 and contest.scenario and None not in ends:
        return f"is exhausted at {unit} {ends.pop():,}"
    span = f"{count(lengths[0])} to " if len(lengths) > 1 else ""
    return f"completes {span}{plural(lengths[-1], unit)}"


def _forgetful(arm: Standing) -> str:
    contest, verdict = arm.contest, arm.contest.verdict
    feats = []
    if not verdict.longest or (arm.length or 0) > (
        Standing(contest, verdict.longest[0]).length or 0
    ):
        feats.append(_lasting([arm]))
    rival = verdict.winner or contest.baseline
    if verdict.measure and rival != arm.arm:
        trials = contest.arms
        ratio = cost_ratio(trials[arm.arm], trials[rival], verdict.measure, contest.sample)
        if ratio and ratio.value < 1 and not ratio.tie:
            feats.append(f"takes {_against(contest, ratio, rival)}")
    return f"{arm.arm} {' and '.join(feats or [_lasting([arm])])}. {_losses(arm)}".strip()


def _losses(arm: Standing) -> str:
    losses = []
    if forgotten := arm.total("forgotten"):
        losses.append(f"forgets {plural(forgotten, 'user message')}")
    if lost := arm.total("lost"):
        missing: Counter[str] = sum((Counter(trial.lost_what) for trial in arm.trials), Counter())
        what = listed([name for name, _ in missing.most_common()], 3)
        losses.append(f"makes {plural(lost, 'call')} without {what}")
    if not losses:
        return ""
    return f"But it {', '.join(losses)}, and keeps {percent(arm.mean('kept'))} of the text."


def _against(contest: Contest, ratio: Ratio, rival: str) -> str:
    """Such as `52% less than prefix`."""
    priced = contest.verdict.measure == "work_cost"
    size = f"{abs(ratio.value - 1):.0%}" if ratio.value > 0.005 else "over 99%"
    if ratio.margin is not None:
        size += f" (±{ratio.margin * 100:.1f} points)"
    less = "less" if priced else "fewer uncached tokens"
    more = "more" if priced else "more uncached tokens"
    return f"{size} {less if ratio.value < 1 else more} than {rival}"


def _over(arm: Standing, rival: str) -> str:
    contest = arm.contest
    other = Standing(contest, rival)
    if arm.finished and other.finished:
        return "for the same work"
    if contest.scenario is None or len(arm.played) > 1:
        return "over the steps that both completed"
    steps = shared_steps(contest.arms[arm.arm], contest.arms[rival])
    turns = min(arm.length or 0, other.length or 0)
    shared = (
        plural(turns, "turn") if not contest.by_step and steps == turns else plural(steps, "step")
    )
    return f"over the {shared} that both completed"
