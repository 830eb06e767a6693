# The WebAssembly compiler, linters, a software GPU and the test oracles.
channels: [conda-forge, nodefaults]
dependencies:
  - emscripten=4.0.9
  - nodejs=24
  - clang-tools=21.1.8
  - mesa-lavapipe=26.2.3  # only on Linux
  - llama.cpp=9222=cpu*
  - shellcheck=0.11.0
  - python=3.13
  - pytorch-cpu=2.14.1
  - pip
  - pip:
      - transformers==5.17.0
      - sentencepiece==0.2.3
      - protobuf==7.37.1
      - gguf==0.19.0
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - onnx-ir==1.2.0
      - openai==3.77.0
      - jsonschema==4.26.0
      - pytest==9.2.0
      - ruff==0.17.8
      - mypy==2.5.0
