"""Answers each line, a reference's classes and a window's, with whether Evidently sees drift."""

import json
import sys

import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.metrics import DriftedColumnsCount

DEFINITION = DataDefinition(categorical_columns=["predicted"])

for line in sys.stdin:
    reference, current = (
        Dataset.from_pandas(pd.DataFrame({"predicted": classes}), data_definition=DEFINITION)
        for classes in json.loads(line)
    )
    result = Report([DriftedColumnsCount()]).run(current_data=current, reference_data=reference)
    print(json.dumps(bool(result.dict()["metrics"][0]["value"]["count"])), flush=True)
