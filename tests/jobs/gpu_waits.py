"""Each rank waits for its GPU in another way. The last two have done so, and now work."""

import hashlib
import os

import torch

RANK = int(os.environ["RANK"])

tensor = torch.zeros(8, device="cuda", requires_grad=True)
loss = tensor
for _ in range(200):
    loss = loss * 2
loss = loss.sum()
torch.cuda._sleep(10**8 if RANK >= 5 else 10**13)
print("READY", flush=True)
if RANK == 0:
    torch.cuda.synchronize()
elif RANK == 1:
    tensor.cpu()
elif RANK == 2:
    while True:
        tensor.detach().add_(1)
elif RANK == 3:
    loss.backward()
loss.item()
print("WORKING", flush=True)
while RANK == 5:
    pass
hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
