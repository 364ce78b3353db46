import numpy as np

from terrablink.learning.grader import Grader


def make_blobs(count, apart):
    random = np.random.default_rng(0)
    classes = random.choice([2, 5, 7], count, p=[0.7, 0.2, 0.1])
    return random.normal(size=(count, 8)) + apart * np.eye(8)[classes], classes


def test_a_few_labels_class_many_rows_and_the_sure_ones_are_right():
    rows, classes = make_blobs(3000, 4)
    grades = Grader(rows).predict(np.arange(60), classes[:60])
    is_right = grades.classes == classes
    assert is_right.mean() > 0.9
    assert is_right[grades.margins > 0.5].mean() > 0.99


def test_the_left_out_count_is_near_that_of_fitting_without_each_label():
    rows, classes = make_blobs(100, 1.5)
    grader, labelled = Grader(rows), np.arange(60)
    without = [grader.predict(np.delete(labelled, at), np.delete(classes[:60], at)).classes[at] for at in labelled]
    right = (without == classes[:60]).sum()
    assert right < 55
    assert abs(grader.predict(labelled, classes[:60]).left_out_right - right) <= 2


def test_rows_that_are_all_alike():
    assert Grader(np.ones((3, 4))).predict(np.array([0]), np.array([6])).classes.tolist() == [6, 6, 6]
