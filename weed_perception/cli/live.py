"""The commands that run the ROS nodes."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from weed_perception.cli.options import Config, Fps, Model, Pairs, Topic, settings_from
from weed_perception.errors import InputError

if TYPE_CHECKING:
    from weed_perception.settings import Settings

Seconds = Annotated[float | None, typer.Option(min=0.1, help="Stop after this long.")]


def _describe(status: dict[str, Any]) -> str:
    line = f"{status['state']:<10}"
    if status["heading_deg"] is not None:
        line += (
            f"heading {status['heading_deg']:+6.2f} deg   offset {status['offset_mm']:+5.0f} mm   "
        )
        line += f"{status['rate_hz'] or '-'} Hz   {status['latency_ms'] or '-'} ms   "
    return "\n".join(
        [
            f"{line}weeding: {status['weeding']}",
            *(f"  {p['node']}: {p['text']}" for p in status["problems"]),
        ]
    )


def _run(settings: "Settings", **options: Any) -> None:
    from rich.live import Live
    from rich.text import Text

    from weed_perception.cli.terminal import output
    from weed_perception.ros.live import run_live

    printed_s = 0.0
    with Live(console=output, auto_refresh=False, transient=True) as display:

        def show(status: dict[str, Any]) -> None:
            nonlocal printed_s
            if output.is_terminal:
                display.update(Text(_describe(status)), refresh=True)
            elif time.monotonic() - printed_s > 1:
                printed_s = time.monotonic()
                print(_describe(status), flush=True)

        run_live(settings, show, **options)


def demo(config: Config = None, pairs: Pairs = None, seconds: Seconds = None) -> None:
    """Steer a simulated trolley with the live stack, and serve the operator's page.

    Example: weed-perception demo
    """
    _run(settings_from(config, pairs, {"source.uri": "sim:steered"}), page=True, seconds=seconds)


def live(
    context: typer.Context,
    source: Annotated[
        str | None,
        typer.Option(help="A camera, stream, video, image folder, bag, topic:NAME or sim."),
    ] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Repeat a recording.")] = False,
    fps: Fps = None,
    topic: Topic = None,
    page: Annotated[bool, typer.Option("--page", help="Serve the operator's page.")] = False,
    record: Annotated[
        Path | None, typer.Option(help="Keep inputs and outputs in this new bag.")
    ] = None,
    namespace: Annotated[str, typer.Option(help="The namespace of all nodes and topics.")] = "",
    sim_time: Annotated[bool, typer.Option("--use-sim-time", help="Follow /clock.")] = False,
    seconds: Seconds = None,
    model: Model = None,
    config: Config = None,
    pairs: Pairs = None,
) -> None:
    """Run the four nodes. Anything after --ros-args, such as -r odom:=wheels, goes to each.

    Example: weed-perception live --source /dev/video0 --page
    """
    if context.args[:1] not in ([], ["--ros-args"]):
        raise InputError(
            f"There is no option {context.args[0]}. See `weed-perception live --help`."
        )
    own = {
        "source.uri": source,
        "source.loop": loop,
        "source.fps": fps,
        "source.image_topic": topic,
        "record.path": record,
        "detector.model": model,
    }
    arguments = context.args[1:] + (["-r", f"__ns:=/{namespace.strip('/')}"] if namespace else [])
    _run(
        settings_from(config, pairs, own),
        page=page,
        seconds=seconds,
        sim_time=sim_time,
        ros_arguments=arguments,
    )
