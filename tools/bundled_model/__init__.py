"""What makes gmapkit/assets/model.safetensors."""
