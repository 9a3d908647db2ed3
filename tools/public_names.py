"""An import-linter contract: these modules import only the public parts of our packages."""

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output

_PUBLIC = {
    *(f"clawmanager_client{part}" for part in ("", ".agent", ".cli", ".pod", ".team", ".toolkit")),
    *(
        f"clawmanager_client.models{part}"
        for part in ("", ".bootstrap", ".pod_control", ".pod_reports")
    ),
    "mock_server",
}


class PublicNames(Contract):
    source_modules = fields.ListField(subfield=fields.StringField())

    def check(self, graph: ImportGraph, verbose: bool, **kwargs: object) -> ContractCheck:
        sources = tuple(f"{name}." for name in self.source_modules)  # type: ignore[attr-defined]
        breaches = [
            f"{importer} imports {imported}"
            for importer in sorted(graph.modules)
            if f"{importer}.".startswith(sources)
            for imported in sorted(graph.find_modules_directly_imported_by(importer) - _PUBLIC)
            if imported.startswith(("clawmanager_client.", "mock_server."))
        ]
        return ContractCheck(kept=not breaches, metadata={"breaches": breaches})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for breach in check.metadata["breaches"]:
            output.print_error(breach)
