# Gives trained weights a cheaper activation: the model in --from also teaches.
image_size: 640
epochs: 20
min_steps: 10
batch: 16
pgi: false
optimizer: muon
rate: 0.002
momentum: 0.9
weight_decay: 0.01
warmup_epochs: 0.4
decay_share: 0.9
final_rate: 0.02
ema: 0.995
patience: 50
closing_share: 0.05
distillation: 2
augmentation:
  crop: 0.5
  regions: {1: 0.25, 2: 0.4, 4: 0.35}
  around_objects: 0.9
  rare_classes: 0.5
  scale: [0.45, 2.0]
  log_scale: true
  stretch: 0.4
  turn: 0.35
  translate: 0.1
  flip: 0.5
  hsv: [0.03, 0.6, 0.4]
  markings: 0.2
  tint: 0.4
  night: 0.12
  blur: 0.12
  motion: 0.1
  jpeg: 0.15
