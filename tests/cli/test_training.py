"""What `train` prints."""

from helpers import grey, halves, save

from segtool.cli.training import account


def test_images_without_labels_are_listed_and_left_out(cli):
    for name in "abc":
        save(f"in/{name}.png", grey(halves(), ord(name)))
    save("strokes/b.png", halves())
    printed = cli("train in --labels strokes -o m.segmodel")
    assert "not used: in/a.png, in/c.png" in printed
    assert "2 classes from 1 image(s)" in printed


def test_choices_and_scores_make_a_small_table():
    classes = [
        {"id": 1, "name": "open water", "accuracy": 0.9876, "iou": 0.95},
        {"id": 12, "name": "", "accuracy": None, "iou": None},
    ]
    validation = {"left_out": "images", "folds": 4, "accuracy": 0.9, "classes": classes}
    details = {"features": ["raw", "context"], "class_model": "forest", "used": {"temper": 1 / 3}}
    assert list(account(details | {"validation": validation})) == [
        "Used features raw + context, class model forest, temper 0.333",
        "Accuracy 0.900 on images left out, in 4 folds",
        "  class         accuracy    IoU",
        "  1 open water     0.988  0.950",
        "  12            too few strokes to judge",
    ]
