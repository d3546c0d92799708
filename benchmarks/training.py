"""A small transformer whose steps are bound by launches.

Arguments: STEPS [fault | profile | turns].
With `turns`, it times STEPS steps for each line of its input.
"""

import sys
import time

import torch

steps, ending = int(sys.argv[1]), "".join(sys.argv[2:])
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
parts = torch.nn.Embedding(100, 64), torch.nn.TransformerEncoder(layer, 4), torch.nn.Linear(64, 100)
model = torch.nn.Sequential(*parts).cuda()
optimizer = torch.optim.Adam(model.parameters())
ids = torch.randint(100, (8, 32), device="cuda")


def train(count):
    for _ in range(count):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten()).backward()
        optimizer.step()
    torch.cuda.synchronize()


if ending == "profile":
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        train(20 + steps)
    print(profile.key_averages().table())
elif ending == "turns":
    train(30)
    for _ in sys.stdin:
        started = time.perf_counter()
        train(steps)
        print((time.perf_counter() - started) / steps, flush=True)
else:
    train(20)
    times = []
    for _ in range(steps // 10):
        started = time.perf_counter()
        train(10)
        times.append((time.perf_counter() - started) / 10)
    print(f"{min(times) * 1e6:.1f} us a step")  # the best ten, since a busy host only adds time
if ending == "fault":
    ids += 100
    train(1)
