channels:
- conda-forge
dependencies:
- python=3.11.7
- pip
- pip:
  - mlflow==3.18.2
  - defusedxml==0.7.1
  - joblib==1.6.0
  - lazy-loader==0.6
  - llvmlite==0.50.0
  - numba==0.68.1
  - numpy==2.4.6
  - pandas==3.1.2
  - psutil==7.2.2
  - scikit-learn==1.9.1
  - scipy==1.17.1
  - threadpoolctl==3.8.0
name: mlflow-env
