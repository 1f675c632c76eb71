"""The last stage: the crop and weed mask, and the targets that a tool may treat."""
