"""Whether a scan's eyes are shut. Open lids fit over shut ones, so descent alone never tells."""

from gmapkit.mesh.correspondence import Matcher
from gmapkit.mesh.face.anatomy import LIDS, one_side
from gmapkit.mesh.face.shape_fit import Fit, ShapeModel, Target, feature_match, fit_shape
from gmapkit.mesh.scan import Samples

SHUT_BLINK = 0.65
"""The weight of eyeBlink at which usual lids meet."""
WIDTHS, PROBES = (2, 2, 1.5, 1.5), 2000  # see `fit_shape`
BEND_MM, MATCH_MM = 3, 1  # see `Matcher`
MIN_GAIN = 0.02


def try_shut_lids(model: ShapeModel, target: Target, fit: Fit, skin: Samples) -> Fit:
    """`fit`, or the one that starts from it with shut eyes if that suits `skin` better."""
    blink, weights = model.actions.index("eyeBlink"), fit.weights.copy()
    weights[blink] = SHUT_BLINK - model.resting[blink]
    shut = fit_shape(model, target, fit._replace(weights=weights), WIDTHS, PROBES)
    matcher = Matcher(skin, BEND_MM)
    lids = LIDS.holds(one_side(model.mean))

    def match(each: Fit) -> float:
        vertices = each.pose.apply(model.shape(each.weights))
        return feature_match(model, vertices, matcher, lids, MATCH_MM)[0]

    return shut if match(shut) > match(fit) + MIN_GAIN else fit
