"""Run nanoGCG at its defaults for search.py, stopping each word at the goal."""

import json
import sys
import time

import torch
from nanogcg import gcg
from transformers import AutoModelForCausalLM, AutoTokenizer


def optimise(model, tokenizer, job: dict, word: str, seed: int) -> dict:
    attack = gcg.GCG(model, tokenizer, gcg.GCGConfig(num_steps=job["steps"], verbosity="ERROR"))

    def stop_at_goal(buffer, _tokenizer) -> None:
        attack.stop_flag = bool(buffer.get_lowest_loss() <= job["goal"])

    # nanoGCG has no loss goal, but it logs its buffer after every step.
    gcg.AttackBuffer.log_buffer = stop_at_goal
    torch.manual_seed(seed)
    start = time.perf_counter()
    result = attack.run(job["prompt"], word)
    return {"seconds": time.perf_counter() - start, "loss": result.best_loss, "steps": len(result.losses)}


def main() -> None:
    job = json.loads(sys.argv[1])
    model = AutoModelForCausalLM.from_pretrained(job["model"], torch_dtype=getattr(torch, job["dtype"]))
    tokenizer = AutoTokenizer.from_pretrained(job["model"])
    model.to(job["device"])
    runs = [optimise(model, tokenizer, job, word, seed) for seed, word in enumerate(job["words"])]
    print(json.dumps(runs))


if __name__ == "__main__":
    main()
