"""From data sets to results. `run` and `compare` both end here."""

import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from ohdsi_rarefeat.cohorts.builder import Cohort
from ohdsi_rarefeat.core.dataset import Dataset
from ohdsi_rarefeat.core.devices import chosen_device, uses_gpu
from ohdsi_rarefeat.core.errors import EmptyCohortError, InputError, RarefeatWarning
from ohdsi_rarefeat.core.parallel import is_on_cluster
from ohdsi_rarefeat.core.progress import stage
from ohdsi_rarefeat.core.tables import Piece, with_columns
from ohdsi_rarefeat.design.files import as_yaml
from ohdsi_rarefeat.design.plan import Plan, libraries_of, require_libraries
from ohdsi_rarefeat.design.primary import primary_of
from ohdsi_rarefeat.design.settings import Study
from ohdsi_rarefeat.evaluation.assembly import fit_pieces, gathered
from ohdsi_rarefeat.evaluation.characteristics import characteristic_pieces
from ohdsi_rarefeat.evaluation.cohort import cohort_pieces, dataset_pieces, method_pieces, study_pieces
from ohdsi_rarefeat.evaluation.external import external_pieces
from ohdsi_rarefeat.features.subgroups import subgroups_of
from ohdsi_rarefeat.fitting.model_files import ModelWriter, saved_name
from ohdsi_rarefeat.fitting.saved_models import SavedModel
from ohdsi_rarefeat.fitting.scheduling import Scheduler
from ohdsi_rarefeat.fitting.splitter import Splitter
from ohdsi_rarefeat.plugin.fits import FAILED, FittedSplit
from ohdsi_rarefeat.results.bundle import STUDY, Results
from ohdsi_rarefeat.results.gate import Gate
from ohdsi_rarefeat.results.gate.groups import Describer
from ohdsi_rarefeat.results.gate.scores import screened
from ohdsi_rarefeat.results.gate.text import RareCodes
from ohdsi_rarefeat.results.schema import NETWORK, built_in
from ohdsi_rarefeat.study import memory
from ohdsi_rarefeat.study.extraction import Extraction
from ohdsi_rarefeat.study.folder import RunFolder
from ohdsi_rarefeat.study.private_files import write_group_members, write_predictions, write_private
from ohdsi_rarefeat.study.rounds import gate_of_round, round_files, round_pieces, site_round


def check_machine(plans: Mapping[str, Plan], n_jobs: int | None) -> None:
    """Raise for a wrong number of workers, a missing library or a missing GPU, before any data is read."""
    if n_jobs is not None and not (isinstance(n_jobs, int) and n_jobs >= 1):
        raise InputError("The number of workers must be a whole number of 1 or more, or be left out.")
    require_libraries(plans.values())
    if chosen_device() == "cuda" and not is_on_cluster():
        uses_gpu(libraries_of(plans.values()))


@dataclass(frozen=True)
class Pipeline:
    """Fits a study's analyses, and passes what they give through the gate."""

    study: Study
    plans: Mapping[str, Plan]
    gate: Gate
    folder: RunFolder
    site: dict[str, Any]
    """The database's description, with its id."""
    saved: Mapping[str, SavedModel]
    """Other sites' models to validate."""
    cohort_ids: str = ""
    """The ids of the target and the outcome, if they are read from a cohort table."""

    def after_earlier_rounds(self, today: Extraction | EmptyCohortError) -> "Pipeline":
        """With a gate that allows for what this site has shared before."""
        return replace(self, gate=gate_of_round(self.study, self.site["database_id"], self.gate, today))

    def results(
        self, datasets: Mapping[str, Dataset], cohort: Cohort | None, n_jobs: int | None, *, on_cluster: bool = False
    ) -> Results:
        """`cohort` is None for data that came from no database."""
        wanted = 1 if on_cluster else n_jobs or cpu_count()
        workers = memory.workers_that_fit(self.study, datasets, wanted, memory.available_bytes())
        fitted, final = self._fit(datasets, -1 if on_cluster else workers)
        network = site_round(self.saved, self.site, fitted, self.plans)
        with stage("Making the tables"):
            self._keep_private(fitted, final)
            shareable = [screened(each) for each in fitted]
            # Where the validated model is withheld for too few cases, the final one would give their number away.
            shared_final = [each for each in final if _is_shared(each, shareable)]
            pieces = list(self._pieces(shareable, cohort))
            self._log_failures([*fitted, *final])
            models = {
                name: text
                for each in shareable + shared_final
                for name, text in self._model_files(each, may_leave=True)
            }
            if network:
                pieces += round_pieces(network)
                models |= round_files(network, shareable, self.study)
            gate = replace(self.gate, rare_codes=self._rare_codes(fitted))
            return self._released(pieces, models, gate)

    def failure(self, error: EmptyCohortError) -> Results:
        """Results that say why there are none, which a coordinator will want to know."""
        return self._released([(built_in("attrition"), error.attrition)], {}, self.gate, failure=str(error))

    def _fit(self, datasets: Mapping[str, Dataset], n_jobs: int) -> tuple[list[FittedSplit], list[FittedSplit]]:
        """The validation split of each data set, and the final fit if the study asks for one."""
        study = self.study
        k = self.gate.min_cell_count
        splitter = Splitter.of(study)
        fitted = []
        for name, dataset in datasets.items():
            main, *folds = (FittedSplit(name, split) for split in splitter.splits(dataset, k))
            fitted.append(replace(main, folds=folds, n_folds=study.validation.folds))
        planned = [(each, self.plans[main.name]) for main in fitted for each in (main, *main.folds)]
        final = []
        primary = primary_of(study)
        if study.validation.final_fit and primary.analysis:
            final = [FittedSplit(primary.dataset, splitter.everyone(datasets[primary.dataset], k))]
            planned.append((final[0], self.plans[primary.dataset].only(primary.analysis)))
        Scheduler(planned, self.folder.checkpoints, self.folder.spill, n_jobs).run()
        return fitted, final

    def _log_failures(self, fitted: Sequence[FittedSplit]) -> None:
        fits = [fit for each in fitted for fit in each.every_fit()]
        for note, trace in {fit.notes[-1]: fit.trace for fit in fits if fit.trace}.items():
            self.folder.log(f"{note}\n{trace}")
        for note in dict.fromkeys(fit.notes[-1] for fit in fits if fit.status == FAILED):
            self.folder.failures.append(note)
            warnings.warn(note, RarefeatWarning, stacklevel=4)

    def _keep_private(self, fitted: Sequence[FittedSplit], final: Sequence[FittedSplit]) -> None:
        private = self.folder.own_private
        shutil.rmtree(private / "models", ignore_errors=True)
        for each in fitted:
            write_predictions(private, each)
            write_group_members(private, each)
        for each in (*fitted, *final):
            for name, text in self._model_files(each, may_leave=False):
                write_private(private / name, text.encode())

    def _model_files(self, fitted: FittedSplit, *, may_leave: bool) -> Iterator[tuple[str, str]]:
        writer = ModelWriter(self.study, self.site)
        for analysis in self.plans[fitted.name].analyses:
            fit = fitted.analyses.get(analysis.name)
            if fit and fit.saved is not None and fit.may_leave == may_leave:
                yield f"models/{fitted.name}.{saved_name(fitted, analysis)}.json", writer.text(fitted, analysis)

    def _rare_codes(self, fitted: Sequence[FittedSplit]) -> RareCodes:
        """Those of every data set, by the whole cohort's counts."""
        describers = [Describer.of_everyone(each.split) for each in fitted]
        nodes = pd.concat([each.hierarchy.nodes for each in describers], ignore_index=True)
        is_common = np.concatenate([each.is_common for each in describers])
        public = " ".join([as_yaml(self.study), *(content.decode() for content in self.study.model_files.values())])
        return RareCodes.among(nodes, is_common, public)

    def _pieces(self, fitted: Sequence[FittedSplit], cohort: Cohort | None) -> Iterator[Piece]:
        if cohort is not None:
            yield from cohort_pieces(cohort, self.gate)
        yield from method_pieces(self.study, self.plans.values())
        external = {name: model for name, model in self.saved.items() if name != NETWORK}
        for each in fitted:
            evaluations = self.plans[each.name].evaluations
            saved = {name: model for name, model in external.items() if model.dataset == each.name}
            n_persons = each.split.outcome.n_persons() if cohort is None else cohort.n_persons
            repeats = cohort is not None and cohort.rules.cohort.repeats
            if cohort is not None and self.study.subgroups:
                each.subgroups = subgroups_of(self.study.subgroups, each.split.dataset.rows, cohort.members)
            pieces = chain(
                dataset_pieces(each.split, self.study.datasets[each.name], n_persons, repeats=repeats),
                characteristic_pieces(each.split, self.study.datasets[each.name]),
                fit_pieces(each, evaluations),
                external_pieces(saved, each, self.site, evaluations),
            )
            yield from with_columns(pieces, dataset=each.name)

    def _released(self, pieces: Iterable[Piece], models: Mapping[str, str], gate: Gate, failure: str = "") -> Results:
        site = dict(self.site)
        database_id = site.pop("database_id")
        site.pop("source_id", None)
        run = with_columns(study_pieces(self.study, self.gate, failure), cohort_ids=self.cohort_ids)
        about = [(built_in("database_meta_data"), [site]), *run]
        tables = gathered(chain(about, pieces))
        return Results.released(tables, {STUDY: as_yaml(self.study), **models}, database_id, gate)


def _is_shared(final: FittedSplit, validated: Sequence[FittedSplit]) -> bool:
    return any(each.name == final.name and final.analyses.keys() <= each.scores.keys() for each in validated)
