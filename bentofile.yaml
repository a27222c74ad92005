# `bentoml serve` and `bentoml build` take the bundled model, or `--arg model=NAME:VERSION`.
service: evenhand.service.bento.definition:Classifier
include:
  - /evenhand/
  - /monitoring/
  - /service/
exclude:
  - __pycache__/
