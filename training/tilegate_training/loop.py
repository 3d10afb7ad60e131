"""The training loop, on one process or several."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import nullcontext

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from tilegate.contract import Array
from tilegate.errors import ModelError
from tilegate.networks.mil import MilNetwork
from tilegate.system.progress import console, track
from tilegate.system.threads import cores
from tilegate_training import run as files
from tilegate_training.batches import Tiles, balanced_order
from tilegate_training.objective import Objective, embed
from tilegate_training.recipe import Recipe
from tilegate_training.run import Epoch, Run

_MAX_WORKERS = 8


class Loop:
    def __init__(
        self, run: Run, network: MilNetwork, recipe: Recipe, accelerator: Accelerator
    ) -> None:
        self.run = run
        self.accelerator = accelerator
        self.network = network.to(accelerator.device).to(memory_format=torch.channels_last)
        self.schedule = recipe.schedule(network, run.config.epochs)
        resumed = (run.folder / files.LAST).exists()
        self.history = run.load_last(network, self.schedule.optimiser) if resumed else []
        self.objective, self.optimiser = accelerator.prepare(
            Objective(network, recipe), self.schedule.optimiser
        )
        self.training = Tiles(run.part(validation=False), augment=True, shift=recipe.shift)
        self.validation = Tiles(run.part(validation=True))
        self.global_batch = run.config.batch_size * accelerator.num_processes
        self.steps = math.ceil(len(self.training.split) / self.global_batch)

    def finish(self) -> None:
        """Train the epochs that are left."""
        main = self.accelerator.is_main_process
        done = len(self.history)
        if done and main:
            console.print(f"Resuming after epoch {done} of {self.run.config.epochs}")
        # TensorBoard drops what a killed run logged past its last checkpoint.
        with (
            SummaryWriter(self.run.folder / files.LOGS, purge_step=done * self.steps + 1)
            if main
            else nullcontext()
        ) as log:
            steps: Iterable[None] = self._all_steps(log)
            if main:
                steps = track(steps, "Training", (self.run.config.epochs - done) * self.steps)
            for _ in steps:
                pass

    def _all_steps(self, log: SummaryWriter | None) -> Iterator[None]:
        """Yields after each step, so that one progress bar covers the whole run."""
        for done in range(len(self.history), self.run.config.epochs):
            started = requested = time.perf_counter()
            loading, losses = 0.0, []
            for step, (tiles, labels) in enumerate(self._batches(self.training, self._order(done))):
                loading += time.perf_counter() - requested
                self.schedule.move_to(done + (step + 0.5) / self.steps)
                losses.append(self._train_step(tiles, labels))
                if log:
                    log_step = done * self.steps + step + 1
                    log.add_scalar("training/loss", losses[-1], log_step)
                    log.add_scalar("training/rate", self.optimiser.param_groups[0]["lr"], log_step)
                yield
                requested = time.perf_counter()
            accuracy, balanced_accuracy = self._validate()
            epoch = Epoch(
                number=done + 1,
                loss=float(np.mean(losses)),
                accuracy=accuracy,
                balanced_accuracy=balanced_accuracy,
                seconds=time.perf_counter() - started,
                loading_seconds=loading,
            )
            self.history.append(epoch)
            if log:
                self._record(epoch, log)

    def _order(self, done: int) -> Array:
        """Seed from the run's seed and the epoch only, so that a resumed run is identical."""
        random = np.random.default_rng([self.run.config.seed, done])
        torch.manual_seed(int(random.integers(2**32)) + self.accelerator.process_index)
        return balanced_order(self.training.split.labels, self.steps * self.global_batch, random)

    def _batches(self, dataset: Tiles, order: Array) -> Iterator[tuple[Tensor, Tensor]]:
        """This process's share of `order`."""
        accelerator = self.accelerator
        on_cpu = accelerator.device.type == "cpu"
        loader = DataLoader(
            dataset,
            self.run.config.batch_size,
            sampler=order[accelerator.process_index :: accelerator.num_processes].tolist(),
            # On a CPU, workers would only take cores from the network.
            num_workers=0 if on_cpu else min(_MAX_WORKERS, cores()),
            pin_memory=not on_cpu,
        )
        for tiles, labels in loader:
            yield tiles.to(accelerator.device), labels.to(accelerator.device)

    def _train_step(self, tiles: Tensor, labels: Tensor) -> float:
        loss = self.objective(tiles, labels, self.schedule.head_only)
        if not loss.isfinite():
            raise ModelError(
                f"training diverged in epoch {len(self.history) + 1}: the loss is not finite"
            )
        self.accelerator.backward(loss)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return float(loss.item())

    @torch.no_grad()
    def _validate(self) -> tuple[float, float]:
        """The accuracy, and the mean recall of the categories that have validation pictures."""
        totals = np.bincount(self.validation.split.labels)
        correct = torch.zeros(len(totals), dtype=torch.long, device=self.accelerator.device)
        for tiles, labels in self._batches(self.validation, np.arange(totals.sum())):
            predictions = self.network.pooling(embed(self.network, tiles))[0].argmax(1)
            correct += labels[predictions == labels].bincount(minlength=len(totals))
        counts = self.accelerator.reduce(correct, "sum").cpu().numpy()
        recalls = counts[totals > 0] / totals[totals > 0]
        return float(counts.sum() / totals.sum()), float(recalls.mean())

    def _record(self, epoch: Epoch, log: SummaryWriter) -> None:
        is_best = epoch.balanced_accuracy == max(e.balanced_accuracy for e in self.history)
        if is_best:
            self.run.save_best(self.network, epoch)
        self.run.save_last(self.network, self.schedule.optimiser, self.history)
        log_step = epoch.number * self.steps
        log.add_scalar("validation/accuracy", epoch.accuracy, log_step)
        log.add_scalar("validation/balanced_accuracy", epoch.balanced_accuracy, log_step)
        log.flush()
        console.print(
            f"Epoch {epoch.number}/{self.run.config.epochs}: loss {epoch.loss:.3f}, validation "
            f"accuracy {epoch.accuracy:.1%} (balanced {epoch.balanced_accuracy:.1%}), "
            f"{epoch.seconds:.0f} s ({epoch.loading_seconds / epoch.seconds:.0%} loading)"
            + (", the best so far" if is_best else "")
        )
