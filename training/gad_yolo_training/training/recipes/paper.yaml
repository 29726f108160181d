# The GAD-YOLO paper, table 2 and section 4.1. For its VisDrone runs, add `--rate 0.03`.
image_size: 640
epochs: 220
batch: 8
pgi: true
optimizer: adam
rate: 0.03
rate_by_modules: {2: 0.027, 3: 0.025}
momentum: 0.937
weight_decay: 0.0005
warmup_epochs: 3  # The paper gives no shape for it. Here the rate rises linearly from zero.
decay_share: 1
final_rate: 0.01
ema: 0.9999  # The paper is silent on averaging.
patience: 100
closing_share: 0.068182  # The last 15 epochs of 220.
augmentation:  # The paper's Copy-Paste needs segment masks, and does nothing with box labels.
  regions: {4: 1}
  scale: [0.1, 1.9]
  translate: 0.1
  flip: 0.5
  mixup: 0.15
  hsv: [0.015, 0.7, 0.4]
