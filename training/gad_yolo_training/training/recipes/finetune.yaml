# From trained weights: a low rate, mild changes, and enough steps for even a few frames.
image_size: 640
epochs: 20
min_steps: 10
batch: 16
pgi: false
optimizer: muon
rate: 0.002
momentum: 0.9
weight_decay: 0.02
warmup_epochs: 1
decay_share: 0.8
final_rate: 0.02
ema: 0.99
patience: 10
closing_share: 0.1
augmentation:
  crop: 0.5
  regions: {1: 0.4, 2: 0.4, 4: 0.2}
  around_objects: 0.8
  rare_classes: 0.5
  scale: [0.6, 1.4]
  log_scale: true
  stretch: 0.1
  translate: 0.1
  flip: 0.5
  hsv: [0.02, 0.5, 0.4]
  night: 0.05
  blur: 0.1
  jpeg: 0.1
