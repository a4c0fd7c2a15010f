channels:
- conda-forge
dependencies:
- python=3.14.8
- pip<=26.2.1
- pip:
  - mlflow==3.19.0
  - msgspec==0.23.0
  - numpy==2.5.5
  - pandas==3.1.2
  - scipy==1.18.1
name: mlflow-env
