import java.io.OutputStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/** Runs Hadoop's daemons in one JVM, as the XML files on the class path say, until standard input ends. */
public class MiniHadoop {
    public static void main(String[] services) {
        try {
            DefaultMetricsSystem.setMiniClusterMode(true);
            startHdfs();
            if (java.util.List.of(services).contains("yarn")) {
                startYarn();
            }
            System.out.println("ready");
            System.in.transferTo(OutputStream.nullOutputStream());
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void startHdfs() throws Exception {
        NameNode.format(new HdfsConfiguration());
        NameNode names = NameNode.createNameNode(new String[0], new HdfsConfiguration());
        DataNode.createDataNode(new String[0], new HdfsConfiguration());
        while (names.getNamesystem().getCapacityRemaining() == 0) {
            Thread.sleep(50);
        }
    }

    private static void startYarn() throws Exception {
        Configuration conf = new YarnConfiguration();
        ResourceManager resources = new ResourceManager();
        resources.init(conf);
        resources.start();
        NodeManager node = new NodeManager();
        node.init(new YarnConfiguration());
        node.start();
        Runtime.getRuntime().addShutdownHook(new Thread(node::stop));
        while (resources.getResourceScheduler().getNumClusterNodes() == 0) {
            Thread.sleep(50);
        }
    }
}
