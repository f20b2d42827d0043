"""The models and rubrics in force, kept in step with their folders."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

from scorers import documents, model, rubric
from scorers.model import Model
from scorers.rubric import Rubric
from scorers.scoring import Scorer, check_rubric
from streams.errors import InputError

log = logging.getLogger(__name__)


def read_models(folder: Path) -> tuple[dict[str, Model], list[str]]:
    """Each case's model, and what is wrong with the other files. Of two models for a case, neither counts."""
    found: dict[str, list[tuple[Path, Model]]] = {}
    faults = []
    for path in documents.listing(folder, ".json"):
        try:
            each = model.read(path)
            found.setdefault(each.case, []).append((path, each))
        except InputError as error:
            faults.append(str(error))
    faults += [
        f"{two[1][0]}: case: {case!r} already has a model, in {two[0][0]}" for case, two in found.items() if two[1:]
    ]
    return {case: files[0][1] for case, files in found.items() if len(files) == 1}, faults


class Shelf:
    """A case's model and rubric change together, and only to a pair that is sound. A fault at the start is raised."""

    def __init__(self, models: Path, rubrics: Path | None) -> None:
        self._models, self._rubrics = models, rubrics
        self._lock = threading.Lock()
        self._stamp = self._look()
        self._good_rubrics: dict[str, Rubric] = {}
        self.scorer = Scorer([], {})
        self.faults = self._load()
        if self.faults:
            raise InputError(self.faults[0])
        if not self.scorer.models:
            log.warning("%s has no model yet, so every record will be rejected", models)

    def current(self) -> Scorer:
        with self._lock:
            if (stamp := self._look()) != self._stamp:
                self._stamp, self.faults = stamp, self._load()
                for fault in self.faults:
                    log.warning("%s; what was in force stays", fault)
            return self.scorer

    def _look(self) -> list[tuple[Path, int, int, int]] | None:
        with suppress(InputError, OSError):
            paths = documents.listing(self._models, ".json")
            paths += documents.listing(self._rubrics, ".toml") if self._rubrics else []
            stats = [(path, path.stat()) for path in paths if path.exists()]
            return [(path, stat.st_ino, stat.st_ctime_ns, stat.st_size) for path, stat in stats]
        return None

    def _load(self) -> list[str]:
        try:
            offered, faults = read_models(self._models)
        except InputError as error:
            offered, faults = {}, [str(error)]
        try:
            self._good_rubrics |= rubric.load(self._rubrics) if self._rubrics else {}
        except InputError as error:
            faults.append(str(error))
        models, rubrics = dict(self.scorer.models), dict(self.scorer.classifier.rubrics)
        for case, each in (models | offered).items():
            try:
                check_rubric(each, rules := self._good_rubrics.get(case))
            except InputError as error:
                faults.append(str(error))
                continue
            if each != models.get(case):
                caveat = "" if each.calibration else "; it has no calibration, so the monitor gets no machine score"
                log.info("case %r: model %s%s", case, each.version, caveat)
            models[case] = each
            rubrics |= {case: rules} if rules else {}
        self.scorer = Scorer(models.values(), rubrics)
        return faults
