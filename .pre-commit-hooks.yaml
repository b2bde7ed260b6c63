- id: crosswarp-check
  name: crosswarp check
  description: Check GPU kernels for races and other faults, with no GPU.
  entry: crosswarp check --allow-empty
  language: python
  files: (?i)\.(cu|cuh|ptx|cl|comp|glsl|hlsl|slang|wgsl|spv)$
  require_serial: true
