import pytest

from bench.data.class_names import read_class_names
from bench.errors import BenchError


def read(tree, text):
    return read_class_names(tree({"classes.txt": text}) / "classes.txt")


@pytest.mark.parametrize(
    "text",
    [
        "road\ntraffic light\ncafé",
        "\ufeffroad \r\ntraffic light\t\r\ncafé\r\n\r\n",
        "# my classes\n\nroad  # tarmac\n\ntraffic light\ncafé\n",
        'name\n"road",\n"traffic light",\n"café",\n',
        "0 road\n1 traffic light\n2 café\n255 void",
        "2: café\n0: road\n1: traffic light",
        'id,name\n0,road\n1,"traffic light"\n2,café',
        "class_name\tid\nroad\t0\ntraffic light\t1\ncafé\t2",
        "name,r,g,b\nroad,128,64,128\ntraffic light,250,170,30\ncafé,0,0,0",
        "road, traffic light, café\n",
        "__ignore__\nroad\ntraffic light\ncafé",
    ],
)
def test_every_spelling_gives_the_same_classes(tree, text):
    assert read(tree, text) == ("road", "traffic light", "café")


@pytest.mark.parametrize("names", [("lane 1", "lane 2"), ("30 zone", "road"), ("0", "1"), ("road",)])
def test_numbers_may_be_part_of_names(tree, names):
    assert read(tree, "\n".join(names)) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1. road\n2. car", "numbers its classes 1, 2, not 0 to 1"),
        ("0 road\n0 car", "numbers its classes 0, 0"),
        ("Traffic light\ntraffic_light", "repeats 'Traffic light'"),
        ("road,grey\ncar,blue", "not one name"),
        ("Street classes\n0 road\n1 car", "'Street classes' has no number"),
        ("\n", "names 0 classes"),
    ],
)
def test_an_ambiguous_file_is_refused(tree, text, cause):
    with pytest.raises(BenchError, match=cause):
        read(tree, text)
