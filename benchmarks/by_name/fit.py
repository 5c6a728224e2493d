"""Refit the committed weights.

    python -m benchmarks.by_name.fit [FOLDER ...]

It fits on ../shared/data's rollouts, real and libero, on simulated cells that it makes, and on any further
folders of labelled episodes. Models' answers and cues are cached, so a run that is stopped goes on. After a
change to a cue, delete the cache's `cues` folder.
"""

import logging
import sys
from collections import Counter

import msgspec
import numpy as np
import torch
from scipy.optimize import minimize
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from benchmarks.by_name.arm import fit_arm
from benchmarks.by_name.cases import SHARED, SIMULATED, cached_detector, folders
from benchmarks.by_name.cues import EVERYDAY, rows_of
from benchmarks.sim.episodes import record
from groundmem.perception.by_name import boxes, photo, weights
from groundmem.perception.by_name.views import PUT_BACK

FOR = {"fit", "detected", "likeness", "found away", "came over", "rides", "found there", "seen there"}
FOR |= {
    "load",
    "fixed",
    "hand",
    "anything",
    "held fit",
    "held likeness",
    "same end",
    "new shape",
    "new state",
}
"""The cues that may only speak for a goal. Others speak against."""
torch.set_default_dtype(torch.float64)
NAMING = {"fit": 3, "detected": 1, "miscoloured": -2, "likeness": 3, "misplaced": -4}
PRIORS = {
    "object": NAMING,
    "target": NAMING,
    "grasp": {"hand": 1, "anything": 1, "load": 4.5},
    "place": {"fixed": 1, "hand": 1, "still held": -2},
    "change": {"fixed": 1},
    "fixed change": {"new shape": 1, "new state": 1},
}
"""Where each weight starts, and what it is drawn to. Any other is drawn to 0.

Few recordings name a thing's place, and none has loaded fingers that hold nothing, so those weights are
mostly set here.
"""
BY_HAND = {PUT_BACK: {"bias": -3.5, "back": 10.0}}
"""No recording puts a thing back. These were set on LIBERO-Mem's seeds for development."""
KINDS = ("grasp", "place", "change")
CELLS, EPISODES = 12, 8
DECAY = 0.6
SIMULATED_SHARE, MADE_UP_SHARE = 0.35, 0.3
"""What a simulated row counts, and one whose false name came from the namer."""
_NEVER = -60.0
_MOST = 4
"""Candidates for a name."""


class Table:
    """Rows of cues as one tensor, with 0 for those that are not available."""

    def __init__(self, cues, shape=(), without=()):
        self.names = sorted({name for one in cues for name in one} - set(without))
        self.values = torch.zeros(len(cues), *shape, len(self.names))
        for row, one in enumerate(cues):
            for name in one.keys() & set(self.names):
                values = np.asarray(one[name], float)
                values = values.reshape((1,) * (len(shape) - values.ndim) + values.shape)
                spans = [slice(None) if size == 1 else slice(size) for size in values.shape]
                self.values[(row, *spans, self.names.index(name))] = torch.from_numpy(values)

    def logits(self, model):
        return self.values @ torch.stack([model[name] for name in self.names]) if self.names else 0


def count_of(rows):
    """What each row counts. The looks at one episode under one instruction share one vote."""
    looks = [
        tuple(row[key] for key in ("episode", "folder", "instruction", "kind", "case", "label", "examples"))
        for row in rows
    ]
    repeats = Counter(looks)
    shares = {"own": 1, "wrong": 0.5, "other": MADE_UP_SHARE, "absent": 0}
    return torch.tensor(
        [
            (SIMULATED_SHARE if row["data"] == SIMULATED.name else 1)
            * shares[row["case"].split()[0]]
            / repeats[look]
            for row, look in zip(rows, looks, strict=True)
        ]
    )


class Problem:
    """All rows as tensors. `without` are the cues to leave out."""

    def __init__(self, rows, without=()):
        self.rows = rows
        self.labels, self.held = (
            torch.tensor([float(row[key]) for row in rows]) for key in ("label", "held")
        )
        self.counts = count_of(rows)
        self.views = {}
        for model in sorted({view["model"] for row in rows for view in row["views"]}):
            owners, views = zip(
                *((n, v) for n, row in enumerate(rows) for v in row["views"] if v["model"] == model),
                strict=True,
            )
            sides = [
                Table([(view[side] or {}).get("cues", {}) for view in views], (_MOST,), without)
                for side in ("objects", "targets")
            ]
            cues = Table([view["cues"] for view in views], (_MOST, _MOST), without)
            self.views[model] = (
                torch.tensor(owners),
                sides,
                cues,
                torch.tensor(np.array([*map(_pairs, views)])),
            )
        self.fingers = Table([row["cues"] for row in rows], without=without)
        self.taught = Table([row["taught"] for row in rows], without=without)
        in_hand = [
            next((v["objects"]["cues"] for v in row["views"] if v["model"] == "hand grasp"), {})
            for row in rows
        ]
        self.in_hand = Table(
            [{f"held {n}": cue[0] + (n == "fit") for n, cue in one.items()} for one in in_hand],
            without=without,
        )
        self.kinds = {kind: torch.tensor([row["kind"] == kind for row in rows]) for kind in KINDS}

    def fit(self, chosen):
        """The models, from the `chosen` rows. Each stage is fitted on the logits of the one before."""
        grasps, counts = self.kinds["grasp"], self.counts * chosen
        names = {model: ["bias", *cues.names] for model, (_, _, cues, _) in self.views.items()}
        for side, model in enumerate(("object", "target")):
            names[model] = sorted(
                {name for _, sides, _, _ in self.views.values() for name in sides[side].names}
            )
        truths = {
            model: (self.held if model == "hand grasp" else self.labels)[one[0]]
            for model, one in self.views.items()
        }
        shares = {
            model: balanced(truths[model], counts[owners] / owners.bincount()[owners])
            for model, (owners, *_) in self.views.items()
        }
        models = _minimised(
            names, lambda some: sum(_loss(self._view(m, some)[0], truths[m], shares[m]) for m in self.views)
        )
        cameras = self._by_mount(models)
        truth = torch.where(grasps, self.held, self.labels)
        even = sum(balanced(truth, counts * rows) for rows in self.kinds.values())
        names = {kind: ["fixed", "hand", *self.fingers.names] for kind in KINDS}
        names["grasp"].append("anything")
        models |= _minimised(names, lambda some: _loss(self._words(some, cameras), truth, even))
        # Most grasps take the right thing, so these are not balanced.
        names, taken = {"right object": ["bias", "fixed", *self.in_hand.names]}, counts * grasps * self.held
        models |= _minimised(names, lambda some: _loss(self._right(some, cameras), self.labels, taken))
        words, taught = self._words(models, cameras), torch.tensor([row["examples"] for row in self.rows])
        names, even = {"examples": self.taught.names}, balanced(truth, counts * taught)
        models |= _minimised(names, lambda some: _loss(self._with_examples(some, words), truth, even))
        return models | self._identity(models, chosen)

    def probabilities(self, models):
        """As `Evidence.probability` gives them."""
        cameras = self._by_mount(models)
        right = torch.where(self.kinds["grasp"], self._right(models, cameras).sigmoid(), 1)
        return (self._with_examples(models, self._words(models, cameras)).sigmoid() * right).numpy()

    def identities(self, models, side):
        """For each row, the cues of the thing that best explains a success, in the best camera."""
        found = {}
        for model, (owners, sides, _, _) in self.views.items():
            pair = self._view(model, models)[1].flatten(1).argmax(1)
            table, chosen = sides[side], (pair // _MOST, pair % _MOST)[side]
            for n, (owner, row) in enumerate(zip(owners.tolist(), chosen.tolist(), strict=True)):
                cues = dict(zip(table.names, table.values[n, row].tolist(), strict=True))
                if cues.get("fit"):
                    found[owner] = max(found.get(owner, cues), cues, key=lambda one: one["fit"])
        return found

    def _identity(self, models, chosen):
        """Successes under their own names, against the same footage under the name of what is not there."""
        cues, labels = [], []
        for side, name in enumerate(("object", "target")):
            for n, one in self.identities(models, side).items():
                row = self.rows[n]
                if (
                    chosen[n]
                    and row["look"] == "goal"
                    and not row["examples"]
                    and (row["label"] or row["case"] == f"absent {name}")
                ):
                    cues.append({"fit": one["fit"]})
                    labels.append(float(row["label"]))
        table, labels = Table(cues), torch.tensor(labels)
        return _minimised(
            {"identity": ["bias", "fit"]},
            lambda some: _loss(table.logits(some["identity"]) + some["identity"]["bias"], labels, 1),
            DECAY / 5,
        )

    def _view(self, model, models):
        """Each view's logit, the log share of each pair in a goal that is met, and the best pair's logit."""
        _, (objects, targets), cues, prior = self.views[model]
        pairs = prior + torch.as_tensor(objects.logits(models["object"]) + prior[..., 0] * 0)[:, :, None]
        pairs = pairs + torch.as_tensor(targets.logits(models["target"]) + prior[:, 0] * 0)[:, None]
        logits = cues.logits(models[model]) + models[model]["bias"]
        met, best = pairs + logsigmoid(logits), torch.where(prior > _NEVER, logits, _NEVER).amax((1, 2))
        return met.logsumexp((1, 2)) - (pairs + logsigmoid(-logits)).logsumexp((1, 2)), met, best

    def _by_mount(self, models):
        cameras = {name: torch.zeros(len(self.rows)) for name in ("fixed", "hand", "anything")}
        for model, (owners, *_) in self.views.items():
            logit, _, best = self._view(model, models)
            cameras[model.split()[0]].index_add_(0, owners, logit / owners.bincount()[owners])
            if model == "fixed grasp":
                cameras["anything"].index_add_(0, owners, best / owners.bincount()[owners])
        return cameras

    def _words(self, models, cameras):
        return sum(
            rows * (self.fingers.logits(models[kind]) + _linear(models[kind], cameras))
            for kind, rows in self.kinds.items()
        )

    def _right(self, models, cameras):
        return self.in_hand.logits(models["right object"]) + _linear(models["right object"], cameras)

    def _with_examples(self, models, words):
        return words + self.taught.logits(models["examples"])


def _pairs(view):
    """The log prior of each object and target, before their names are heard."""
    objects, prior = np.array(view["objects"]["boxes"]), np.full((_MOST, _MOST), _NEVER)
    overlap = (
        boxes.overlap(objects[:, None], np.array(view["targets"]["boxes"])[None])
        if view["targets"]
        else np.zeros((len(objects), 1))
    )
    prior[: len(objects), : overlap.shape[1]] = 2 * np.log(1.01 - overlap)
    return prior


def _linear(model, cues):
    return sum((weight * cues[name] for name, weight in model.items() if name in cues), model.get("bias", 0))


def balanced(labels, counts):
    """So that a probability is that of an episode which was as likely to fail as to succeed."""
    met, unmet = ((counts * one).sum() + 1e-9 for one in (labels, 1 - labels))
    return counts * (met + unmet) / 2 * torch.where(labels > 0, 1 / met, 1 / unmet)


def _loss(logits, labels, counts):
    return (binary_cross_entropy_with_logits(logits, labels, reduction="none") * counts).sum()


def _minimised(names, loss, decay=DECAY):
    """The weights of these models and cues at which the loss, with the pull of the priors, is least."""
    pairs = [(model, name) for model, cues in names.items() for name in cues]
    if not pairs:
        return {model: {} for model in names}
    prior = torch.tensor([float(PRIORS.get(model, {}).get(name, 0)) for model, name in pairs])
    pull = torch.tensor(
        [
            0.01 if name == "bias" else 10 if name in PRIORS.get(model, ()) and model in KINDS else decay
            for model, name in pairs
        ]
    )

    def models(values):
        found = {model: {} for model in names}
        for (model, name), value in zip(pairs, values.unbind(), strict=True):
            found[model][name] = value
        return found

    def objective(flat):
        values = torch.tensor(flat, requires_grad=True)
        total = loss(models(values)) + (pull * (values - prior) ** 2).sum() / 2
        return total.item(), torch.autograd.grad(total, values)[0].double().numpy()

    bounds = [
        (None, None) if name == "bias" else (0, None) if name in FOR else (None, 0) for _, name in pairs
    ]
    best = minimize(
        objective, prior.numpy(), jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-8}
    )
    return models(torch.tensor(best.x))


def as_weights(models, arm):
    plain = {
        model: {name: round(float(w), 3) for name, w in cues.items() if abs(w) > 1e-3}
        for model, cues in models.items()
    }
    return weights.Weights(plain | BY_HAND, arm)


def training_folders(more=()):
    record(SIMULATED, CELLS, EPISODES)
    return folders(*(SHARED / "data" / name for name in ("rollouts", "real", "libero")), SIMULATED, *more)


def training_rows(more=()):
    rows = (
        row
        for folder in training_folders(more)
        for taught in (False, True)
        for row in rows_of(folder, taught)
    )
    return [row for row in rows if row["views"]]


def write(fitted):
    weights.FILE.write_bytes(msgspec.json.format(msgspec.json.encode(fitted), indent=1) + b"\n")
    weights.committed.cache_clear()


def main(more):
    """Each step uses what the one before has written. The old weights choose what an example handled."""
    models = photo.Models.around(cached_detector())
    np.save(photo.EVERYDAY, np.array([models.text(name) for name in EVERYDAY], np.float16))
    write(weights.Weights(models.weights.models, fit_arm(training_folders(more))))
    problem = Problem(training_rows(more))
    write(as_weights(problem.fit(torch.ones(len(problem.rows))), weights.committed().arm))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(sys.argv[1:])
