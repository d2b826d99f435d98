"""wavelet-em: take or fit the classes, estimate what they leave open, and label under the wavelet prior."""

from segtool.fitting.applying import apply_model
from segtool.fitting.fit import Fit
from segtool.fitting.labeller import Corrected, WaveletLabeller
from segtool.image.marks import Marks, match_classes
from segtool.image.scene import Scene
from segtool.methods.result import Segmentation
from segtool.models.evidence import CLASS_MODEL
from segtool.models.known import known_model
from segtool.models.model import Model
from segtool.models.scores import Scores
from segtool.runtime.workers import Workers
from segtool.settings import Settings
from segtool.wavelet.choice import solver_for


def segment(
    scene: Scene,
    settings: Settings,
    workers: Workers,
    marks: Marks | None = None,
    scores: Scene | None = None,
    model: Model | None = None,
) -> Segmentation:
    listed = isinstance(settings.classes, tuple)
    if model and "pretrained" in model.features.kinds:
        from segtool.fitting.pretrained import with_network

        model = with_network(model, settings)
    correction = None
    if scores:
        source = Scores.of(scores)
        classes, details = source.classes, {"mode": "supervised", "notes": source.notes}
        labeller = WaveletLabeller(None, solver_for(settings, scene.spacing), 0.7, {CLASS_MODEL: source.read}, marks)
    elif settings.connected and marks and not (listed or model or settings.class_model or settings.features):
        from segtool.methods.train import labelled_classes

        labeller, classes, details = (
            None,
            labelled_classes([marks], settings),
            {"mode": "semi-supervised", "class_model": "mixture"},
        )
    else:
        if listed or model:
            model = model or known_model(settings.classes)
            model.check(scene.bands)
            fit = Fit(model, {"mode": "supervised"})
        else:
            from segtool.methods.train import train

            fit = train([scene], [marks] if marks else [], settings, workers)
        correction, extra = (
            apply_model(scene, fit.model, settings)
            if (not listed and fit.model.reference) or (model and not listed)
            else (None, {})
        )
        m = fit.model
        classes, details = m.classes, extra | fit.details
        labeller = WaveletLabeller(
            m, solver_for(settings, scene.spacing, m.levels, m.reduction), m.temper, {}, marks, m.calibration
        )
    if marks and details["mode"] == "supervised":
        match_classes(marks, classes, settings.unlabelled)
    if settings.connected and marks:
        from segtool.fitting.connected import connect
        from segtool.fitting.survey import survey

        labeller = connect(scene, marks, classes, survey([scene], settings, workers), labeller, settings.seed)
        labeller.solver = labeller.solver or solver_for(settings, scene.spacing, 3)
    assert labeller
    if labeller.model:
        details["features"] = list(labeller.model.features.kinds)
    return Segmentation(
        scene, classes, Corrected(labeller, correction) if correction else labeller, details, labeller.model, listed
    )
