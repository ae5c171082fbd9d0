# Everything the course needs, and the one place where its version ranges are stated:
# run.py gives the first list to conda, and hatch_build.py gives both lists to pip and the wheel.
# It adds the tool's own, wider ranges, from verify/pyproject.toml.
name: onnx-course
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pytorch-cpu>=2.13,<2.15
  - torchvision>=0.28,<0.30
  # NNCF's limits. Without them pip replaces conda's copies, and conda-pack mixes the two versions.
  - numpy>=2.0,<2.5
  - networkx>=3.0,<3.7
  # Its npm fetches onnxruntime-web and reveal.js. Without conda, the extra `node` brings it.
  - nodejs>=20
  - pip:
      - onnx>=1.24,<1.25
      # onnx imports this. Version 0.7.0 takes 1.5 s to import, in each of the doctor's processes.
      - ml-dtypes!=0.7.0
      - onnxscript>=0.7,<0.8
      - onnxruntime>=1.32,<1.33
      - openvino>=2026.5,<2026.6
      - nncf>=3.4,<3.5
      - transformers>=5.27,<6
      - tokenizers>=0.22,<1
      - fastapi>=0.168,<1
      - starlette>=1.11,<2
      - uvicorn[standard]>=0.58,<1
      - openai>=3.76,<4
      - aiohttp>=3.12,<4
      - timm>=1.0,<2
      # No upper limit: each Netron release stops working 180 days after it was built.
      - netron>=9.3
      - jupyterlab>=4.4,<5
      - jupyter-server-proxy>=4.4,<5
      - ipywidgets>=8.1,<9
      - nbformat>=5.10,<6
      - nbclient>=0.10
      - markdown-it-py>=3
      - pyyaml>=6
      - nbval>=0.11,<0.12
      - matplotlib>=3.10,<4
      - pygraphviz>=2.0,<3
      - pillow>=11
      - huggingface-hub>=1.0,<3
      - safetensors>=0.5
      - cloudpickle>=3
      - cmake>=3.24
      - playwright>=1.50
      - psutil>=6
      - rich>=13
      - tabulate>=0.9
      - scikit-learn>=1.5,<2
      - pycocotools>=2.0.8,<3
      - -e .[test]
