channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=23.2.1
- pip:
  - mlflow==3.19.0
  - msgspec==0.23.0
  - numpy==2.4.6
  - pandas==3.1.2
  - scipy==1.17.1
name: mlflow-env
