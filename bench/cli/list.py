import json
from pathlib import Path

import click


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def list_all(results: Path, as_json: bool) -> None:
    """Show the methods, ablations, tables, presets and datasets."""
    from bench.data.catalog import Catalog
    from bench.registry import load

    registry = load()
    datasets = {"demo": "generated street scenes"} | {
        name: str(path) for name, path in Catalog(results).paths().items()
    }
    if as_json:
        methods = [
            {"name": name, "label": method.label, "tasks": list(method.tasks), "ablations": list(method.ablations)}
            for name, method in registry.methods.items()
        ]
        names = {"tables": [*registry.tables], "presets": [*registry.presets], "datasets": [*datasets]}
        click.echo(json.dumps({"methods": methods} | names, indent=2))
        return

    sections = {
        "Methods": {
            name: f"{method.label} ({', '.join(method.tasks)}). {method.description}."
            + (f" Ablations: {', '.join(method.ablations)}." if method.ablations else "")
            for name, method in registry.methods.items()
        },
        "Tables": {name: table.title for name, table in registry.tables.items()},
        "Presets": {name: preset.description for name, preset in registry.presets.items()},
        "Datasets": datasets,
    }
    page = click.HelpFormatter(max_width=120)
    for title, lines in sections.items():
        with page.section(title):
            page.write_dl(list(lines.items()))
    click.echo(page.getvalue(), nl=False)
