"""The error of the estimate of findings left, and how often its range holds the truth, beside two naive estimates.

    python tests/benchmarks/findings_left.py DATA RECORDS [--fit] [--interest neutral]

An error is the median factor between the estimate and the truth, each with 2 added so that 0 can be compared.
`--fit` prints the weights and the range that the pairs for choosing give. The first run takes about ten minutes.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from simulated_review import CHOOSING_SETS, JUDGING_SETS, LOOKS, load_reviews, make_parser

from terrablink.project.queue.findings_left import PARAMS, sum_chances

_EVEN_FINDINGS = 10  # a pair is weighed by the inverse of its findings and so many more, so that none rules the fit


def measure_factors(true, estimated):
    return (np.array(true) + PARAMS.range_offset) / (np.array(estimated) + PARAMS.range_offset)


def report(title, reviews):
    print(title)
    for looks in LOOKS:
        points = [review.checkpoints[looks] for review in reviews if looks in review.checkpoints]
        true = [point.is_finding.sum() for point in points]
        estimates = [sum_chances(point.evidence) for point in points]
        rivals = {
            "estimate": [estimate.likely for estimate in estimates],
            "the rate so far": [point.found / looks * len(point.evidence) for point in points],
            "as many again": [point.found for point in points],
        }
        errors = (
            f"{name} {np.exp(np.median(abs(np.log(measure_factors(true, one))))):.1f}" for name, one in rivals.items()
        )
        under = sum(count < estimate.low for count, estimate in zip(true, estimates, strict=True))
        over = sum(count > estimate.high for count, estimate in zip(true, estimates, strict=True))
        held = f"the range holds {len(true) - under - over} of {len(true)}, with {under} below it and {over} above"
        print(f"  {looks:3} looks: off by a factor of: {', '.join(errors)}; {held}")


def fit(reviews):
    points = [point for review in reviews for point in review.checkpoints.values()]
    true = [point.is_finding.sum() for point in points]
    evidence = np.concatenate([point.evidence for point in points])
    is_finding = np.concatenate([point.is_finding for point in points])
    shares = np.repeat(1 / (np.array(true) + _EVEN_FINDINGS), [len(point.evidence) for point in points])

    def measure_loss(weights):
        log_odds = evidence @ weights
        loss = shares @ (np.logaddexp(0, log_odds) - is_finding * log_odds)
        return loss, evidence.T @ (shares * (expit(log_odds) - is_finding))

    weights = minimize(measure_loss, np.zeros(evidence.shape[1]), jac=True).x
    fitted = replace(PARAMS, weights=tuple(weights))
    factors = measure_factors(true, [sum_chances(point.evidence, fitted).likely for point in points])
    print("weights", weights.round(2), "range_factors", np.quantile(factors, [0.1, 0.9]).round(2))


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--interest", default="important", help="that of the findings' group")
    arguments = parser.parse_args()
    if arguments.fit:
        fit(load_reviews(arguments, CHOOSING_SETS))
    else:
        report("Untuned pairs", load_reviews(arguments, JUDGING_SETS, arguments.interest))
        report("Pairs used in choosing", load_reviews(arguments, CHOOSING_SETS, arguments.interest))
