"""A credit model with monotonic limits, and the reasons for one decision.

A lender must be able to say that more income never raises the predicted risk, and that more debt
or more late payments never lower it. SHAP values then divide one applicant's log-odds of default
among the columns, and the largest parts are the reasons for a refusal.
"""

import numpy as np
import pyarrow as pa

from gputree import HistGradientBoostingClassifier, metrics, plot

LIMITS = {"income": -1, "debt_ratio": 1, "late_payments": 1}
rng = np.random.default_rng(0)


def draw(n: int) -> tuple[pa.Table, np.ndarray]:
    income = rng.lognormal(np.log(45_000), 0.5, n).round(-2)
    debt_ratio = rng.beta(2, 5, n).round(2)
    late_payments = rng.poisson(0.6, n)
    housing = rng.choice(["own", "mortgage", "rent"], n)
    log_odds = 4 * debt_ratio + 0.7 * late_payments - np.log(income / 45_000) - 4
    log_odds += 0.5 * (housing == "rent")
    columns = [income, debt_ratio, late_payments, housing]
    return pa.table(columns, names=[*LIMITS, "housing"]), rng.logistic(size=n) < log_odds


X, defaulted = draw(6000)
X_new, defaulted_new = draw(2000)
applicant = {"income": 38_000.0, "debt_ratio": 0.62, "late_payments": 2, "housing": "mortgage"}
raises = pa.Table.from_pylist([applicant | {"income": 1000.0 * k} for k in range(15, 150)])

print("model      AUC  raises in income that increase this applicant's risk")
wrong_steps = {}
for name, limits in {"free": None, "limited": LIMITS}.items():
    model = HistGradientBoostingClassifier(max_leaf_nodes=8, monotonic_cst=limits, random_state=0)
    model.fit(X, defaulted)
    auc = metrics.roc_auc(defaulted_new, model.predict_proba(X_new)[:, 1])
    wrong_steps[name] = int((np.diff(model.predict_proba(raises)[:, 1]) > 0).sum())
    print(f"{name:7}  {auc:.3f}  {wrong_steps[name]}")

row = pa.Table.from_pylist([applicant])
risk = model.predict_proba(row)[0, 1]
reasons = dict(zip(X.column_names, model.shap_values(row)[0], strict=True))
print(f"\nThe applicant's risk of default is {risk:.0%}. In log-odds:")
print(f"{model.expected_value_:+6.2f}  the average applicant")
for column in sorted(reasons, key=lambda column: -reasons[column]):
    print(f"{reasons[column]:+6.2f}  {column} is {applicant[column]}")

plot.shap_summary(model, X_new.slice(0, 500)).figure.savefig("credit_shap.png")
