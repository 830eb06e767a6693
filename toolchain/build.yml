# Everything needed to build and run the native program.
channels: [conda-forge, nodefaults]
dependencies:
  - clangxx=21.1.8
  - lld=21.1.8
  - sysroot_linux-64=2.28  # only on Linux x86_64
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - rust=1.93.1
  - rust-std-wasm32-unknown-emscripten=1.93.1
  - wgpu-native=27.0.4.0
  - libvulkan-loader=1.4.357.0  # only on Linux
  - libhwy=1.4.0
  - nlohmann_json=3.12.0
  - cli11=2.7.2
  - indicators=2.3
  - libedit=3.1
  - cpp-httplib=0.43.2
  - libcurl=8.23.0
  - openssl=3.6
  - gtest=1.18.0
  - webgpu-headers=0.0.0.2024.11.12.bac5208
