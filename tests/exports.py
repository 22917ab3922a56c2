"""Writing NIfTI scans as a scanner would export them. It shares no code with the reader."""

from pathlib import Path

import nibabel as nib
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

PATIENT = {"PatientName": "Zebedee^Quentin", "PatientID": "MRN8675309", "PatientBirthDate": "19470825"}
SECRETS = ("zebedee", "quentin", "8675309", "19470825")

PROTOCOLS = {
    "t2": {"SeriesNumber": 2, "SeriesDescription": "T2 AX", "RepetitionTime": 4500, "EchoTime": 91},
    "flair": {
        **{"SeriesNumber": 5, "SeriesDescription": "FLAIR AX", "RepetitionTime": 9000, "EchoTime": 110},
        **{"InversionTime": 2500, "ScanningSequence": ["SE", "IR"]},
    },
    "t1": {"SeriesNumber": 10, "SeriesDescription": "T1 AX", "RepetitionTime": 500, "EchoTime": 12},
    "t1ce": {
        **{"SeriesNumber": 13, "SeriesDescription": "T1 AX POST GAD", "RepetitionTime": 600, "EchoTime": 17},
        "ContrastBolusAgent": "Gadovist",
    },
}


def item(**attributes):
    dataset = Dataset()
    dataset.update({keyword: value for keyword, value in attributes.items() if value is not None})
    return dataset


def _decimals(values):
    return [f"{value:.10g}"[:16] if abs(value) > 1e-4 else f"{value:.8f}" for value in values]


def slices_of(image, **attributes):
    """One classic MR dataset for each slice of a NIfTI image. An attribute that is None is left out."""
    values, lps = np.asarray(image.dataobj).astype("<i2"), np.diag([-1, -1, 1, 1]) @ image.affine
    spacing = nib.affines.voxel_sizes(lps)
    study = attributes.get("StudyInstanceUID", uid.generate_uid(entropy_srcs=["study"]))
    common = {
        **PATIENT,
        **{"SOPClassUID": uid.MRImageStorage, "Modality": "MR", "ImageType": ["ORIGINAL", "PRIMARY", "M"]},
        **{"StudyInstanceUID": study, "SeriesInstanceUID": uid.generate_uid(), "FrameOfReferenceUID": f"{study[:60]}1"},
        **{"PatientSex": "M", "StudyDate": "20200102", "StudyTime": "101112", "StudyID": "1", "AccessionNumber": "7"},
        **{"ScanningSequence": "SE", "SliceThickness": round(spacing[2], 3), "PixelSpacing": _decimals(spacing[1::-1])},
        "ImageOrientationPatient": _decimals((lps[:3, :2] / spacing[:2]).T.ravel()),
        **{"Rows": values.shape[1], "Columns": values.shape[0], "SamplesPerPixel": 1, "PixelRepresentation": 1},
        **{"PhotometricInterpretation": "MONOCHROME2", "BitsAllocated": 16, "BitsStored": 16, "HighBit": 15},
        **attributes,
    }
    datasets = []
    for index in range(values.shape[2]):
        own = {"SOPInstanceUID": uid.generate_uid(), "InstanceNumber": index + 1}
        position = _decimals(nib.affines.apply_affine(lps, [0, 0, index]))
        datasets.append(item(**common, **own, ImagePositionPatient=position, PixelData=values[..., index].T.tobytes()))
        datasets[-1].file_meta = FileMetaDataset()
        datasets[-1].file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return datasets


def enhanced(slices):
    """The same slices as one Enhanced MR dataset, with its frames in the order given."""
    first = slices[0]
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=one.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=one.PixelSpacing, SliceThickness=one.SliceThickness)],
            MREchoSequence=[item(EffectiveEchoTime=float(one.EchoTime))],
        )
        for one in slices
    ]
    shared = item(
        MRTimingAndRelatedParametersSequence=[item(RepetitionTime=first.RepetitionTime)],
        MRModifierSequence=[item(InversionTimes=float(first.InversionTime) if "InversionTime" in first else None)],
    )
    moved = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness", "ScanningSequence")
    dataset = item(**{e.keyword: e.value for e in first if e.keyword not in moved and not e.keyword.endswith("nTime")})
    del dataset.EchoTime
    dataset.file_meta = first.file_meta
    dataset.SOPClassUID, dataset.NumberOfFrames, dataset.InstanceNumber = uid.EnhancedMRImageStorage, len(slices), 1
    dataset.SharedFunctionalGroupsSequence, dataset.PerFrameFunctionalGroupsSequence = [shared], groups
    dataset.PixelData = b"".join(one.PixelData for one in slices)
    return [dataset]


def series_of(folder, **attributes):
    """The slices of each sequence in a study's folder, by the endings of `PROTOCOLS`."""
    endings = {"t1ce": "t1c*", "flair": "fla*"}
    images = {name: nib.load(next(Path(folder).glob(f"*_{endings.get(name, name)}.nii.gz"))) for name in PROTOCOLS}
    return {name: slices_of(image, **PROTOCOLS[name] | attributes) for name, image in images.items()}


def save(series, folder):
    """All files in one folder, under names that say nothing of their order."""
    folder.mkdir(parents=True, exist_ok=True)
    for datasets in series.values():
        for dataset in datasets:
            dataset.save_as(folder / f"IM{dataset.SOPInstanceUID[-14:]}", enforce_file_format=True)
    return folder
