"""Runs in nnU-Net's own environment: makes untrained models for timing, and times its network.

nnunet_peer.py models ACDC_TRAIN_FOLDER | network DEVICE
"""

import copy
import json
import os
import sys
from pathlib import Path

import torch
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

from timing import median_seconds

CT_SPACING, CT_PATCH, CT_CLASSES = [2.0, 2.0, 2.0], [96, 96, 96], 14
CT_ARCHITECTURE = {
    "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
    "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
    "arch_kwargs": {
        "n_stages": 6,
        "features_per_stage": [32, 64, 128, 256, 320, 320],
        "conv_op": "torch.nn.modules.conv.Conv3d",
        "kernel_sizes": [[3, 3, 3]] * 6,
        "strides": [[1, 1, 1]] + [[2, 2, 2]] * 5,
        "n_conv_per_stage": [2] * 6,
        "n_conv_per_stage_decoder": [2] * 5,
        "conv_bias": True,
        "norm_op": "torch.nn.modules.instancenorm.InstanceNorm3d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    },
}


def network_of(architecture: dict, classes: int) -> torch.nn.Module:
    arguments = (architecture[key] for key in ("network_class_name", "arch_kwargs", "_kw_requires_import"))
    return get_network_from_plans(*arguments, 1, classes, deep_supervision=False)


def describe(classes: int, cases: int = 0) -> dict:
    labels = {"background": 0, **{f"c{n}": n for n in range(1, classes)}}
    return {"channel_names": {"0": "MR"}, "labels": labels, "numTraining": cases, "file_ending": ".nii.gz"}


def save_model(dataset: str, plans: dict, classes: int) -> None:
    folder = Path(os.environ["nnUNet_results"], dataset, "nnUNetTrainer__nnUNetPlans__3d_fullres")  # noqa: SIM112
    (folder / "fold_0").mkdir(parents=True)
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(describe(classes)))
    weights = network_of(plans["configurations"]["3d_fullres"]["architecture"], classes).state_dict()
    checkpoint = {
        "trainer_name": "nnUNetTrainer",
        "init_args": {"configuration": "3d_fullres"},
        "network_weights": weights,
    }
    torch.save(checkpoint | {"inference_allowed_mirroring_axes": None}, folder / "fold_0" / "checkpoint_final.pth")


def make_models(acdc: Path) -> None:
    """The heart's plan is nnU-Net's own, from its planner on the training cases."""
    from nnunetv2.experiment_planning.plan_and_preprocess_api import (
        extract_fingerprint_dataset,
        plan_experiment_dataset,
    )

    raw, masks = Path(os.environ["nnUNet_raw"], "Dataset001_Heart"), sorted(acdc.resolve().glob("*/*_gt.nii.gz"))  # noqa: SIM112
    for folder in ("imagesTr", "labelsTr"):
        (raw / folder).mkdir(parents=True)
    for number, mask in enumerate(masks):
        (raw / "labelsTr" / f"c{number}.nii.gz").symlink_to(mask)
        (raw / "imagesTr" / f"c{number}_0000.nii.gz").symlink_to(str(mask).replace("_gt", ""))
    (raw / "dataset.json").write_text(json.dumps(describe(4, len(masks))))
    extract_fingerprint_dataset(1, num_processes=1, verbose=False)
    plans = plan_experiment_dataset(1)[0]
    save_model("Dataset001_Heart", plans, 4)
    ct = copy.deepcopy(plans) | {"transpose_forward": [0, 1, 2], "transpose_backward": [0, 1, 2]}
    ct["configurations"]["3d_fullres"] |= {
        "spacing": CT_SPACING,
        "patch_size": CT_PATCH,
        "architecture": CT_ARCHITECTURE,
    }
    save_model("Dataset002_CT", ct, CT_CLASSES)
    for step in ("data", "seg", "probabilities"):
        ct["configurations"]["3d_fullres"] |= {
            f"resampling_fn_{step}": "resample_torch_fornnunet",
            f"resampling_fn_{step}_kwargs": {
                "is_seg": step == "seg",
                "force_separate_z": False,
                "num_threads": os.cpu_count(),
            },
        }
    save_model("Dataset003_CTTorchResampler", ct, CT_CLASSES)


if __name__ == "__main__":
    if sys.argv[1] == "models":
        make_models(Path(sys.argv[2]))
    else:
        device = sys.argv[2]
        network, tile = (
            network_of(CT_ARCHITECTURE, CT_CLASSES).to(device).eval(),
            torch.randn(1, 1, *CT_PATCH, device=device),
        )
        with torch.inference_mode(), torch.autocast("cuda", enabled=device != "cpu"):  # as its predictor runs it
            print(median_seconds(lambda: network(tile)[0, 0, 0, 0, 0].item()))
