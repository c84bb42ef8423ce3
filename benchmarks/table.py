"""The results of races as one Markdown table, with a row for each of flowjax's."""

from contenders import Result
from tabulate import tabulate
from worker import JOBS, PEER_MODES


def _time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def _row(ours: Result, race: list[Result]) -> dict[str, str]:
    row = {
        "Job": ours["job"],
        "Size": f"{ours['batch']} x " * (ours["batch"] > 1) + f"{ours['height']}x{ours['width']}",
        "Model": f"`{ours['model']}`" + f":{ours['iterations']}" * (ours["iterations"] > 1),
    }
    if not ours["times"]:
        return row | {"flowjax": "failed"}
    seconds, peers = min(ours["times"]), [r for r in race if r["mode"] != "flowjax"]
    row |= {"flowjax": _time(seconds), "First": _time(ours["first_call"])}
    row |= dict.fromkeys(map(str.title, PEER_MODES), "")
    for peer in peers:
        ratio = f"{min(peer['times']) / seconds:.2f}x" if peer["times"] else "failed"
        row[peer["mode"].title()] = ratio
    peaks = [r["peak_bytes"] for r in (ours, *peers[:1]) if r["times"]]
    row["GB"] = " / ".join(f"{peak / 1e9:.1f}" for peak in peaks)
    alone = (r["times"] for r in race if (r["job"], r["model"]) == ("inference", ours["model"]))
    if ours["job"] in ("video", "eval") and (times := next(alone)):
        row["Floor"] = f"{min(times) / seconds:.0%} of the model's rate"
    if ours.get("operations") and ours["model"] != "s2f":
        counts = ours["direct_operations"], ours["operations"]
        row["Floor"] = " / ".join(f"{n / ours['rate'] / seconds:.0%}" for n in counts)
    return row


def table(races: list[list[Result]]) -> str:
    def order(entry: tuple[Result, list[Result]]) -> tuple[int, ...]:
        result = entry[0]
        return JOBS.index(result["job"]), result["height"] * result["width"], result["batch"]

    entries = [
        (result, race)
        for race in races
        for result in race
        if (result["mode"], result["job"]) == ("flowjax", race[0]["job"])
    ]
    rows = [_row(*entry) for entry in sorted(entries, key=order)]
    results = [result for race in races for result in race]
    setups = dict.fromkeys(f"{r['versions']} on {r['device']}" for r in results if "device" in r)
    rates = sorted(result["rate"] / 1e9 for result in results)
    heading = f"{'; '.join(setups)}; matrix products at {rates[0]:,.0f} to {rates[-1]:,.0f} GFLOP/s"
    return f"{heading}\n\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}"
